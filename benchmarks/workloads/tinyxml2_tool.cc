// `tinyxml2_tool FILE PARSES PRINTS` parses a document so many times, and then prints it.
#include <cstdio>
#include <cstdlib>

#include "tinyxml2.h"

int main(int, char **words) {
    tinyxml2::XMLDocument document;
    for (int n = std::atoi(words[2]); n > 0; n--)
        if (document.LoadFile(words[1]) != tinyxml2::XML_SUCCESS) return 1;
    long size = document.RootElement()->LastChild()->GetLineNum();
    for (int n = std::atoi(words[3]); n > 0; n--) {
        tinyxml2::XMLPrinter printer;
        document.Print(&printer);
        size += printer.CStrSize();
    }
    std::printf("%ld\n", size);
}
