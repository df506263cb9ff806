#include "steps.h"

/* What the comparison reads in place of a time. */
#ifndef COST
#define COST 1
#endif

static volatile long sink;
static char *volatile called_from;
#define NOTE_CALLER called_from = __builtin_return_address(0)

__attribute__((noinline)) static void right_step(long value) { NOTE_CALLER, sink = value % 5 + 7; }
__attribute__((noinline)) static void left_step(long value) { NOTE_CALLER, sink = value * 3; }

__attribute__((noinline))
long walk(int left, long count) {
    for (long i = 0; i < count; i++)
        __builtin_expect(left, 0) == 0 ? right_step(i) : left_step(i);
    return count;
}

/* Code that a profile shows to be cold comes last. Without a profile the answer is "left". */
const char *cold_one(void) {
    long (*volatile call)(int, long) = walk;
    char *left = (call(1, 1), called_from), *right = (call(0, 1), called_from);
    return left > right ? "left" : "right";
}

double cost(void) { return COST; }
