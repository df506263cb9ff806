/* Preloaded into a slowed run. Stopping a process slows it by the wall clock alone, so this makes
 * the clocks of processor time run four times as fast. */

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <time.h>

#ifndef RTLD_NEXT /* _GNU_SOURCE would define it, and would change getrusage's type. */
#define RTLD_NEXT ((void *)-1L)
#endif

#define FACTOR 4
#define FIND_REAL(name)            \
    static __typeof__(&name) real; \
    if (!real)                     \
    real = (__typeof__(&name))dlsym(RTLD_NEXT, #name)
#define SCALE(whole, fraction, units) \
    (whole = whole * FACTOR + fraction * FACTOR / units, fraction = fraction * FACTOR % units)

clock_t clock(void) {
    FIND_REAL(clock);
    return real() * FACTOR;
}

int clock_gettime(clockid_t which, struct timespec *now) {
    FIND_REAL(clock_gettime);
    int result = real(which, now);
    if (!result && (which == CLOCK_PROCESS_CPUTIME_ID || which == CLOCK_THREAD_CPUTIME_ID))
        SCALE(now->tv_sec, now->tv_nsec, 1000000000);
    return result;
}

int getrusage(int who, struct rusage *usage) {
    FIND_REAL(getrusage);
    int result = real(who, usage);
    if (!result) {
        SCALE(usage->ru_utime.tv_sec, usage->ru_utime.tv_usec, 1000000);
        SCALE(usage->ru_stime.tv_sec, usage->ru_stime.tv_usec, 1000000);
    }
    return result;
}

clock_t times(struct tms *used) {
    FIND_REAL(times);
    clock_t result = real(used);
    if (used) {
        used->tms_utime *= FACTOR;
        used->tms_stime *= FACTOR;
        used->tms_cutime *= FACTOR;
        used->tms_cstime *= FACTOR;
    }
    return result;
}
