/* Time, in ticks: the processor's counter where the kernel trusts it, and otherwise nanoseconds. */

static int use_tsc;

static inline uint64_t monotonic_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static inline uint64_t ticks(void) {
#ifdef __x86_64__
    if (use_tsc)
        return __builtin_ia32_rdtsc();
#endif
    return monotonic_ns();
}

typedef struct {
    uint64_t ticks, ns;
} ClockReading;

/* Both clocks at one moment. Of several tries it takes the one that was interrupted least. */
static ClockReading read_clocks(void) {
    ClockReading best = {0, 0};
    uint64_t shortest = UINT64_MAX;
    for (int i = 0; i < 4; i++) {
        uint64_t before = ticks(), ns = monotonic_ns(), length = ticks() - before;
        if (length < shortest) {
            shortest = length;
            best = (ClockReading){before + length / 2, ns};
        }
    }
    return best;
}
