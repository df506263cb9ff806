#include <cstdio>

extern "C" int is_blank(int);
bool isLetter(int);

long weigh(FILE *file) {
  long weight = 0;
  for (int c; (c = getc(file)) != EOF;)
    weight += is_blank(c) ? 0 : isLetter(c) ? 1 : 2;
  return weight;
}
