/* Linked into every instrumented binary, and never into a delivered one.
 *
 * The compilers' runtimes save their counters in exit() alone. Forked workers leave through
 * _exit(), pools end theirs with SIGTERM, and a server's may clear their environment and change
 * their user; this saves their counters too. It also notes which processes loaded the code and
 * which saved, so that hotforge can tell when counts were lost. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#if defined __clang__ && !defined FOR_RUST
/* Defining this keeps clang's runtime from saving at exit by itself. A second save would merge the
 * file into the counters again, doubling all earlier processes' counts. */
__attribute__((visibility("hidden"))) int __llvm_profile_runtime;
void __llvm_profile_initialize_file(void);
#endif

/* rustc always links its runtime's own exit handler. This file is linked last, so its handler runs
 * first, and the other then finds nothing left to do. */
#if defined __clang__ || defined FOR_RUST
int __llvm_profile_dump(void);
void __llvm_profile_reset_counters(void);
#define dump_counters __llvm_profile_dump
#define reset_counters __llvm_profile_reset_counters
#else
void __gcov_dump(void);
void __gcov_reset(void);
#define dump_counters __gcov_dump
#define reset_counters __gcov_reset
#endif

/* The C in a Rust build is compiled by gcc. */
#ifdef FOR_RUST
__attribute__((weak)) void __gcov_dump(void);
#endif

/* Reaches every instrumented library in the process. venv_hook.py raises it too. */
#define SAVE_SIGNAL (SIGRTMAX - 3)

enum { COUNTING, SAVING, SAVED };
static int state = COUNTING;
static struct sigaction next_library;
static pid_t owner; /* Not a child of vfork, which shares this memory. */
static const char *const names[] = {"HOTFORGE_TRAINING_EVENTS", "GCOV_PREFIX", "GCOV_PREFIX_STRIP"};
enum { NAMES = sizeof names / sizeof *names };
static char *values[NAMES];

static void note(const char *event) {
    const char *path = values[0];
    int fd = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd >= 0) {
        char line[40];
        int length = snprintf(line, sizeof line, "%s %ld", event, (long)getpid());
        if (write(fd, line, length + 1) < 0)
            perror(path);
        close(fd);
    }
}

static void save(void) {
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (__sync_bool_compare_and_swap(&state, COUNTING, SAVING)) {
        mode_t mask = umask(0); /* A process of another user may add to the same files. */
        for (int index = 0; index < NAMES; index++)
            if (values[index] && !getenv(names[index]))
                setenv(names[index], values[index], 1);
        dump_counters();
#ifdef FOR_RUST
        if (__gcov_dump)
            __gcov_dump();
#endif
        umask(mask);
        note("saved");
        __atomic_store_n(&state, SAVED, __ATOMIC_SEQ_CST);
    }
    while (__atomic_load_n(&state, __ATOMIC_SEQ_CST) == SAVING)
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void on_save_signal(int number) {
    save();
    if (next_library.sa_handler != SIG_DFL && next_library.sa_handler != SIG_IGN)
        next_library.sa_handler(number);
}

static void save_every_library(void) {
    /* Saving allocates, so it can deadlock if a signal interrupted malloc. */
    signal(SIGALRM, SIG_DFL);
    alarm(20);
    save();
    struct sigaction current;
    if (!sigaction(SAVE_SIGNAL, NULL, &current) && current.sa_handler != SIG_DFL)
        raise(SAVE_SIGNAL);
}

/* Takes the place of the C library's for the calls in this binary alone. */
__attribute__((visibility("hidden"), weak)) void _exit(int status) {
    if (getpid() == owner)
        save_every_library();
    for (;;)
        syscall(SYS_exit_group, status);
}

static void on_sigterm(int number) {
    save_every_library();
    signal(number, SIG_DFL);
    raise(number);
}

static void after_fork(void) {
    reset_counters(); /* The parent saves what was counted so far. */
    state = COUNTING;
    owner = getpid();
}

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {0}, current;
#if defined __clang__ && !defined FOR_RUST
    __llvm_profile_initialize_file();
#endif
    owner = getpid();
    for (int index = 0; index < NAMES; index++)
        values[index] = getenv(names[index]) ? strdup(getenv(names[index])) : NULL;
    sigaddset(&action.sa_mask, SIGTERM);
    action.sa_handler = on_save_signal;
    sigaction(SAVE_SIGNAL, &action, &next_library);
    if (sigaction(SIGTERM, NULL, &current) == 0 && current.sa_handler == SIG_DFL) {
        action.sa_handler = on_sigterm;
        sigaction(SIGTERM, &action, NULL);
    }
    pthread_atfork(NULL, NULL, after_fork);
    atexit(save);
    note("loaded");
}
