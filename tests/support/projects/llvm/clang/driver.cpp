#include <cstdio>
#include <cstring>

long weigh(FILE *);

int main(int argc, char **argv) {
  for (int i = 1; i + 1 < argc; i++)
    if (FILE *file = strcmp(argv[i], "-c") ? nullptr : fopen(argv[i + 1], "r"))
      printf("%ld\n", weigh(file));
}
