#include "steps.h"

/* What the comparison reads in place of a time. */
#ifndef COST
#define COST 1
#endif

static volatile long sink;

__attribute__((noinline)) static void left_step(long value) { sink = value * 3; }
__attribute__((noinline)) static void right_step(long value) { sink = value % 5 + 7; }

long walk(int left, long count) {
    for (long i = 0; i < count; i++)
        left == 0 ? right_step(i) : left_step(i);
    return count;
}

/* GNU ld puts code that a profile shows to be cold first, and clang's lld puts it last. Without a
 * profile the answer is "left". */
#ifdef __clang__
#define IS_COLDER >
#else
#define IS_COLDER <
#endif
const char *cold_one(void) {
    void (*volatile first)(long) = left_step, (*volatile second)(long) = right_step;
    return (unsigned long)first IS_COLDER (unsigned long)second ? "left" : "right";
}

double cost(void) { return COST; }
