/* Preloaded where perf is not allowed. At each tick of a process's time in user mode, it appends
 * "MICROSECONDS OFFSET FILE" to $HOTFORGE_SAMPLES.
 *
 * Samplers that use setitimer kill a process that calls exec, since their timer outlives their
 * handler. A POSIX timer ends at exec, and SIGURG harms no program that resets its handlers. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#if defined __x86_64__
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.gregs[REG_RIP]
#elif defined __aarch64__
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.pc
#else
#define PROGRAM_COUNTER(context) 0
#endif

/* Linux's MAKE_PROCESS_CPUCLOCK(0, CPUCLOCK_VIRT). */
enum { USER_TIME_CLOCK = -7, PERIOD_MICROSECONDS = 1000, MAX_MAPPINGS = 4096 };

static char log_path[PATH_MAX], maps[1 << 20], is_busy;
static struct mapping {
    unsigned long start, end, offset;
    const char *file;
} mappings[MAX_MAPPINGS];
static int mapping_count;

static void read_mappings(void) {
    int descriptor = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    size_t size = 0;
    for (ssize_t count; (count = read(descriptor, maps + size, sizeof maps - 1 - size)) > 0;)
        size += count;
    close(descriptor);
    maps[size] = mapping_count = 0;
    for (char *line = maps, *end; (end = strchr(line, '\n')); line = end + 1) {
        struct mapping *each = &mappings[mapping_count];
        char rights[5];
        int file = 0;
        *end = 0;
        sscanf(line, "%lx-%lx %4s %lx %*s %*s %n", &each->start, &each->end, rights, &each->offset,
               &file);
        each->file = line + file;
        if (file && rights[2] == 'x' && mapping_count < MAX_MAPPINGS - 1)
            mapping_count++;
    }
}

static const struct mapping *find(unsigned long address) {
    for (const struct mapping *each = mappings; each < mappings + mapping_count; each++)
        if (each->start <= address && address < each->end)
            return each;
    return NULL;
}

static void on_tick(int number, siginfo_t *info, void *context) {
    static char line[PATH_MAX + 64];
    unsigned long address = PROGRAM_COUNTER((ucontext_t *)context);
    if (info->si_code != SI_TIMER || __atomic_test_and_set(&is_busy, __ATOMIC_ACQUIRE))
        return;
    int saved_errno = errno;
    if (!find(address))
        read_mappings();
    const struct mapping *place = find(address);
    /* Opened each time, since the program may close or reuse any descriptor. */
    int descriptor = place ? open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        snprintf(line, sizeof line, "%d %lx %s\n", (1 + info->si_overrun) * PERIOD_MICROSECONDS,
                 address - place->start + place->offset, place->file);
        if (write(descriptor, line, strlen(line)) < 0)
            *log_path = 0;
        close(descriptor);
    }
    errno = saved_errno;
    __atomic_clear(&is_busy, __ATOMIC_RELEASE);
}

static void start_timer(void) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG};
    struct timespec period = {0, PERIOD_MICROSECONDS * 1000};
    timer_t timer;
    is_busy = 0;
    if (!timer_create(USER_TIME_CLOCK, &event, &timer))
        timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
}

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART};
    const char *path = getenv("HOTFORGE_SAMPLES");
    if (!path)
        return;
    snprintf(log_path, sizeof log_path, "%s", path);
    sigaction(SIGURG, &action, NULL);
    pthread_atfork(NULL, NULL, start_timer);
    start_timer();
}
