#include <stdlib.h>

volatile long sink;
int divisor = 8, mode;

#define MIX(n) value = (value ^ (value >> n)) * (2 * n + 1), sink = value;
#define MIX4(n) MIX(n) MIX((n + 1)) MIX((n + 2)) MIX((n + 3))

static long scrambled(long value) {
    MIX4(1) MIX4(5) MIX4(9)
    return value;
}

#define WITH_BUFFER(name, size)                                                                    \
    static long name(long value) {                                                                 \
        volatile long buffer[size];                                                                \
        buffer[value & 3] = value;                                                                 \
        return buffer[value & 3];                                                                  \
    }
WITH_BUFFER(small_frame, 4)
WITH_BUFFER(large_frame, 20)

static long larger(long value) {
    MIX4(1) MIX4(5) MIX4(9) MIX4(13) MIX4(17) MIX4(21)
    return value;
}

__attribute__((noinline)) long untrained(const long *values, int count) {
    long total = 0;
    for (int index = 0; index < count; index++)
        total += values[index % 5] / 7 + scrambled(total);
    return total;
}

__attribute__((noinline)) long sum(const int *values, int count) {
    long total = 0;
    for (int index = 0, is_noisy = mode; index < count; index++) {
        if (is_noisy)
            sink = index;
        total += values[index];
    }
    return total;
}

__attribute__((noinline)) long run(const unsigned char *code, int length, long (*finish)(long)) {
    long value = 1;
    for (int index = 0; index < length; index++) {
        switch (code[index]) {
        case 0: value += index, sink = value, sink = 1; break;
        case 1: value ^= index, sink = value, sink = 1; break;
        case 2: value = value & 1 ? finish(value) : value % divisor; break;
        case 3: value = scrambled(value) + larger(small_frame(value)) + large_frame(value); break;
        case 4: value = value & 4 ? labs(value) : scrambled(value + 2); break;
        case 5:
            for (int step = 0; step < (value & 7); step++)
                sink = step;
            break;
        case 6: if (value & 2) sink = 5; else if (value & 8) continue;
        default: value -= 3;
        }
        value &= 0xffffff;
    }
    return value;
}
