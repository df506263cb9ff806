/* Linked into every instrumented binary, and never into a delivered one.
 *
 * The compilers' runtimes save their counters in exit() alone. Forked workers leave through
 * _exit(), and pools end theirs with SIGTERM; this saves their counters too. It also notes which
 * processes loaded the code and which saved, so that hotforge can tell when counts were lost. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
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

/* Reaches every instrumented library in the process. venv_hook.py raises it too. */
#define SAVE_SIGNAL (SIGRTMAX - 3)

enum { COUNTING, SAVING, SAVED };
static int state = COUNTING;
static struct sigaction next_library;

static void note(const char *event) {
    const char *path = getenv("HOTFORGE_TRAINING_EVENTS");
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
        dump_counters();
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

static void on_sigterm(int number) {
    /* Saving allocates, so it can deadlock if the signal interrupted malloc. */
    signal(SIGALRM, SIG_DFL);
    alarm(20);
    raise(SAVE_SIGNAL);
    signal(number, SIG_DFL);
    raise(number);
}

static void after_fork(void) {
    reset_counters(); /* The parent saves what was counted so far. */
    state = COUNTING;
}

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {0}, current;
#if defined __clang__ && !defined FOR_RUST
    __llvm_profile_initialize_file();
#endif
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
