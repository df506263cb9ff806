/* Preloaded to sample a process. Each sample is a line in $HOTFORGE_SAMPLES: its kind, its weight,
 * and then a tab and "OFFSET FILE" for each frame, the innermost first.
 *
 * It takes one frame at each tick of the time in user mode. With $HOTFORGE_CALLERS it takes the
 * callers too, the kernel's time, and whichever of `events` this machine allows.
 *
 * Samplers that use setitimer kill a process that calls exec, since their timer outlives their
 * handler. A POSIX timer ends at exec, and SIGURG harms no program that resets its handlers. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#if defined __x86_64__
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.gregs[REG_RIP]
#define SYSTEM_CALL "\x0f\x05"
#elif defined __aarch64__
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.pc
#define SYSTEM_CALL "\x01\x00\x00\xd4"
#else
#define PROGRAM_COUNTER(context) 0
#define SYSTEM_CALL ""
#endif

/* Linux's MAKE_PROCESS_CPUCLOCK and MAKE_THREAD_CPUCLOCK, for CPUCLOCK_PROF and CPUCLOCK_VIRT. */
enum { PROCESS_TIME = -8, PROCESS_USER_TIME = -7, THREAD_TIME = -4, THREAD_USER_TIME = -3 };
enum { PERIOD_MICROSECONDS = 1000, MAX_MAPPINGS = 4096, MAX_FRAMES = 48, HIGH_DESCRIPTOR = 900 };

/* They watch the first thread. A tick is often 4 ms, which is too coarse for a short run. */
static struct event {
    const char *kind;
    unsigned type, config, period, weight;
    int descriptor;
} events[] = {
    {"user", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, 250000, 250},
    {"mispredictions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, 20011, 20011},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, 10007, 10007},
};
enum { EVENTS = sizeof events / sizeof *events };

static __thread __attribute__((tls_model("initial-exec"))) struct {
    long all, user; /* In microseconds, when the last tick was handled. */
    long faults;    /* So many page faults it had had after the last signal. */
    int has_event;  /* Whether an event has sampled the time in user mode since. */
    volatile int is_unwinding;
} thread;

static char log_path[PATH_MAX], maps[1 << 20], is_busy, wants_callers;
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

static struct {
    unsigned long addresses[MAX_FRAMES];
    int count, is_past_handler;
} stack;

static _Unwind_Reason_Code add_caller(struct _Unwind_Context *context, void *unused) {
    unsigned long address = _Unwind_GetIP(context);
    if (stack.is_past_handler && address)
        stack.addresses[stack.count++] = address - 1; /* That lies in the call itself. */
    stack.is_past_handler |= address == stack.addresses[0];
    return stack.count < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Unwind tables can be wrong, as MKL's are in its epilogues. The unwinder then faults or aborts,
 * and the sample keeps the frames that it has so far. */
static const int fault_signals[] = {SIGSEGV, SIGBUS};
enum { FAULT_SIGNALS = sizeof fault_signals / sizeof *fault_signals };
static struct sigaction actions_of_program[FAULT_SIGNALS];
static sigjmp_buf after_unwinding;

/* Another thread's instruction runs and faults again, until the program's own action is back. */
static void on_fault(int number) {
    if (thread.is_unwinding)
        siglongjmp(after_unwinding, 1);
}

/* The linker's --wrap gives this to the sampler's own copy of the unwinder. */
__attribute__((visibility("hidden"))) void __wrap_abort(void) { siglongjmp(after_unwinding, 1); }

/* An action that another thread has set meanwhile stays. */
static void restore_fault_actions(void) {
    for (int each = 0; each < FAULT_SIGNALS; each++) {
        struct sigaction found;
        sigaction(fault_signals[each], NULL, &found);
        if (found.sa_handler == on_fault)
            sigaction(fault_signals[each], &actions_of_program[each], NULL);
    }
}

/* The return from the sampler's signal restores the thread's signal mask. */
static void add_callers(void) {
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK | SA_NODEFER};
    sigset_t faults;
    sigemptyset(&faults);
    for (int each = 0; each < FAULT_SIGNALS; each++) {
        sigaction(fault_signals[each], &action, &actions_of_program[each]);
        sigaddset(&faults, fault_signals[each]);
    }
    pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
    if (!sigsetjmp(after_unwinding, 0)) {
        thread.is_unwinding = 1;
        _Unwind_Backtrace(add_caller, NULL);
    }
    thread.is_unwinding = 0;
    restore_fault_actions();
}

static void write_sample(const char *kind, long weight, unsigned long address) {
    static char line[MAX_FRAMES * 320 + PATH_MAX];
    stack.addresses[0] = address, stack.count = 1, stack.is_past_handler = 0;
    if (wants_callers)
        add_callers();
    size_t size = snprintf(line, sizeof line, "%s %ld", kind, weight);
    for (int number = 0; number < stack.count && size + PATH_MAX + 32 < sizeof line; number++) {
        const struct mapping *place = find(address = stack.addresses[number]);
        if (!place && (read_mappings(), !(place = find(address))))
            break;
        size += sprintf(line + size, "\t%lx %.*s", address - place->start + place->offset, PATH_MAX,
                        place->file);
    }
    line[size++] = '\n';
    /* Opened each time, since the program may close or reuse any descriptor. */
    int descriptor = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (descriptor >= 0 && write(descriptor, line, size) < 0)
        *log_path = 0;
    close(descriptor);
}

static long microseconds(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static long page_faults(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

/* A tick in the kernel is signalled on the way out: after a system call, or before the
 * instruction that had a page fault. Any other is in an interrupt or in the sampler's signals. */
static void on_tick(unsigned long address) {
    size_t size = sizeof SYSTEM_CALL - 1;
    long user = microseconds(THREAD_USER_TIME) - thread.user;
    long kernel = microseconds(THREAD_TIME) - thread.all - user;
    int is_call = address % 4096 >= size && !memcmp((char *)address - size, SYSTEM_CALL, size);
    if (kernel > user && (is_call || page_faults() > thread.faults))
        write_sample(is_call ? "system-call" : "page-fault", kernel, address);
    else if (kernel <= user && user && !thread.has_event)
        write_sample("user", user, address);
    thread.has_event = 0;
}

static void on_signal(int number, siginfo_t *info, void *context) {
    unsigned long address = PROGRAM_COUNTER((ucontext_t *)context);
    if (__atomic_test_and_set(&is_busy, __ATOMIC_ACQUIRE))
        return;
    int saved_errno = errno, is_tick = info->si_code == SI_TIMER;
    long all = microseconds(THREAD_TIME), user = microseconds(THREAD_USER_TIME);
    if (is_tick && wants_callers)
        on_tick(address), thread.all = all, thread.user = user;
    else if (is_tick)
        write_sample("user", (1 + info->si_overrun) * PERIOD_MICROSECONDS, address);
    for (struct event *each = events; each < events + EVENTS; each++)
        if (info->si_code == POLL_IN && info->si_fd == each->descriptor) {
            write_sample(each->kind, each->weight, address);
            thread.has_event |= each == events;
        }
    /* The sampler's own time is not the program's. */
    thread.all += microseconds(THREAD_TIME) - all;
    thread.user += microseconds(THREAD_USER_TIME) - user;
    thread.faults = page_faults();
    errno = saved_errno;
    __atomic_clear(&is_busy, __ATOMIC_RELEASE);
}

/* It counts only in user mode, so its signal never interrupts a system call. */
static int open_event(const struct event *event) {
    struct perf_event_attr wanted = {.type = event->type, .size = sizeof wanted,
                                     .config = event->config, .sample_period = event->period,
                                     .exclude_kernel = 1, .exclude_hv = 1};
    int opened = syscall(SYS_perf_event_open, &wanted, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    int descriptor = fcntl(opened, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    close(opened);
    fcntl(descriptor, F_SETSIG, SIGURG);
    fcntl(descriptor, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, getpid()});
    fcntl(descriptor, F_SETFL, O_ASYNC);
    return descriptor;
}

static void start_timers(void) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG};
    struct timespec period = {0, PERIOD_MICROSECONDS * 1000};
    int saved_errno = errno;
    timer_t timer;
    is_busy = 0;
    thread.all = microseconds(THREAD_TIME), thread.user = microseconds(THREAD_USER_TIME);
    for (struct event *each = events; each < events + EVENTS; each++)
        each->descriptor = wants_callers ? open_event(each) : -1;
    if (!timer_create(wants_callers ? PROCESS_TIME : PROCESS_USER_TIME, &event, &timer))
        timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
    errno = saved_errno;
}

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    const char *path = getenv("HOTFORGE_SAMPLES");
    if (!path)
        return;
    snprintf(log_path, sizeof log_path, "%s", path);
    if ((wants_callers = getenv("HOTFORGE_CALLERS") != NULL))
        _Unwind_Backtrace(add_caller, NULL); /* Its first call is not safe in a handler. */
    sigaction(SIGURG, &action, NULL);
    pthread_atfork(NULL, NULL, restore_fault_actions); /* Another thread may be in a sample. */
    pthread_atfork(NULL, NULL, start_timers);
    start_timers();
}
