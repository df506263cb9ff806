/* Work in proportion to its argument, so that the true ratio of two runs is known. */
#include <stdlib.h>

int main(int argc, char **argv) {
    unsigned long long state = argc;
    for (long steps = atol(argv[1]); steps > 0; steps--)
        state = (state ^ state >> 29) * 6364136223846793005ULL + 1;
    return state == 0;
}
