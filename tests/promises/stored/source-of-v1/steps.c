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
        left ? left_step(i) : right_step(i);
    return count;
}

/* The linker puts code that a profile shows to be cold first. */
const char *cold_one(void) {
    void (*volatile first)(long) = left_step, (*volatile second)(long) = right_step;
    return (unsigned long)first < (unsigned long)second ? "left" : "right";
}

double cost(void) { return COST; }
