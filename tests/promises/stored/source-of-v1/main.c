#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "steps.h"

int main(int argc, char **argv) {
    if (argc == 3)
        printf("%ld\n", walk(!strcmp(argv[1], "left"), atol(argv[2])));
    else if (argc == 2 && !strcmp(argv[1], "cold"))
        puts(cold_one());
    else
        printf("%g\n", cost());
    return 0;
}
