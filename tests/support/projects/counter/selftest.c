#include "steps.h"

/* Training never runs this program, whose main has another shape. */
int main(void) { return walk(1, 3) != 3; }
