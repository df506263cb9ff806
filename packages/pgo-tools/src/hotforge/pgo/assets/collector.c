/* Linked into each binary that pgo.instrument delivers. It saves the counts to $HOTFORGE_COUNTS.
 *
 * A thread of its own does the saving: at intervals, when the file `save` in that folder is touched,
 * and at the end. It never resets a counter, which would race with the program, and it leaves the
 * program's signals and environment alone. Every save replaces one file by a rename, so a kill
 * spoils nothing. profiles/counts_file.py describes that file.
 *
 * Define BUILD as a line that describes the build and BUILD_ID as its digest. toolchains/runtime.py
 * has the flags to link with. */

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define WEAK __attribute__((weak))
#define FORMAT "hotforge-counts 1\n"
#define THREAD_NAME "hotforge-counts"
enum { DEFAULT_INTERVAL = 30, TICK_MS = 250, PATIENCE_MS = 10000, MOST_POOLS = 1024 };
enum { TRAILER_BYTES = sizeof "end 01234567\n" - 1 };

static char folder[PATH_MAX / 2];
static long interval = DEFAULT_INTERVAL;
static pid_t owner; /* The process that has the thread, and not a child of vfork. */
static sem_t is_ending, has_ended;
static pthread_mutex_t saving = PTHREAD_MUTEX_INITIALIZER;
static struct stat first_stderr;
static __thread const char *staging; /* Set only in the thread, while it saves. */

/* The compilers' runtimes. */

#if defined __clang__ || defined FOR_RUST
#define HAS_LLVM_COUNTERS
void __llvm_profile_set_filename(const char *), __llvm_profile_reset_counters(void);
int __llvm_profile_write_file(void);
#ifndef FOR_RUST
HIDDEN int __llvm_profile_runtime; /* Keeps clang's runtime from saving at exit by itself. */
#endif
#define IF_LINKED WEAK /* gcc compiles the C in a Rust build. */
#else
#define IF_LINKED
#endif

struct gcov_root {
    void *list;
    unsigned dumped : 1, run_counted : 1;
    struct gcov_root *next, *previous;
};
IF_LINKED HIDDEN extern struct gcov_root __gcov_root;
IF_LINKED HIDDEN void __gcov_dump_one(struct gcov_root *);
IF_LINKED void __real___gcov_reset(void);
static struct gcov_root *volatile gcc_counters = &__gcov_root;
static void (*volatile reset_gcc_counters)(void) = __real___gcov_reset;

/* gcc calls these around exec, and would write to a folder that is not there. */
WEAK HIDDEN void __wrap___gcov_dump(void) {}
WEAK HIDDEN void __wrap___gcov_reset(void) {}

/* Tells the runtimes where to write, since changing the environment is not safe beside threads. */
char *__real_getenv(const char *);
WEAK HIDDEN char *__wrap_getenv(const char *name) {
    if (!staging)
        return __real_getenv(name);
    if (!strcmp(name, "GCOV_PREFIX_STRIP"))
        return "99";
    if (!strcmp(name, "GCOV_PREFIX") || !strcmp(name, "__LLVM_PROFILE_RT_INIT_ONCE"))
        return (char *)staging;
    return strncmp(name, "GCOV_", 5) ? __real_getenv(name) : NULL;
}

static char *formatted(char path[PATH_MAX], const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return path;
}

/* Each runtime adds to what it finds in the staging folder. */
static int write_counters(void) {
    if (gcc_counters) {
        struct gcov_root not_dumped = {.list = gcc_counters->list};
        __gcov_dump_one(&not_dumped);
    }
#ifdef HAS_LLVM_COUNTERS
    char pattern[PATH_MAX];
    __llvm_profile_set_filename(formatted(pattern, "%s/%%m.profraw", staging));
    return !__llvm_profile_write_file();
#endif
    return 1;
}

static void forget_parents_counts(void) {
    if (reset_gcc_counters)
        reset_gcc_counters();
#ifdef HAS_LLVM_COUNTERS
    __llvm_profile_reset_counters();
#endif
}

static void silence_exit_handlers(void) {
    if (gcc_counters)
        gcc_counters->dumped = 1;
#ifdef FOR_RUST
    __llvm_profile_set_filename("/dev/null");
#endif
}

/* The file. */

struct series {
    unsigned long long name, saves;
};

static uint32_t adler32(uint32_t sum, const char *data, size_t size) {
    uint64_t low = sum & 0xffff, high = sum >> 16;
    for (size_t index = 0; index < size; index++) {
        high += low += (unsigned char)data[index];
        if (index % 65536 == 0)
            low %= 65521, high %= 65521;
    }
    return high % 65521 << 16 | low % 65521;
}

/* The content of one of this user's files, with a NUL after it. */
static char *read_file(const char *path, size_t *size) {
    struct stat status;
    char *content = NULL;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return NULL;
    if (!fstat(file, &status) && status.st_uid == geteuid())
        content = calloc(1, (*size = status.st_size) + 1);
    if (content && read(file, content, *size) != (ssize_t)*size)
        free(content), content = NULL;
    close(file);
    return content;
}

static int append(int file, uint32_t *sum, const char *data, size_t size) {
    *sum = adler32(*sum, data, size);
    return write(file, data, size) == (ssize_t)size;
}

/* Puts the members of an earlier file in the staging folder. A damaged file counts as none. */
static int unpack(const char *source, struct series *series) {
    char path[PATH_MAX], *next;
    size_t size = 0;
    char *content = read_file(source, &size);
    int is_done = content || errno == ENOENT;
    if (content && size > TRAILER_BYTES) {
        char *end = content + size - TRAILER_BYTES;
        if (!strcmp(end, formatted(path, "end %08x\n", adler32(1, content, end - content)))) {
            series->name = strtoull(content + strlen(FORMAT), &next, 16);
            series->saves = strtoull(next, &next, 10);
            for (next += strlen("\n" BUILD "\n"); is_done && next < end; next += size) {
                size = strtoull(next, &next, 10);
                char *name = next + 1;
                next = strchr(name, '\n');
                *next++ = 0;
                int file = open(formatted(path, "%s/%s", staging, name),
                                O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
                is_done = write(file, next, size) == (ssize_t)size;
                close(file);
            }
        }
    }
    free(content);
    return is_done;
}

/* Empties the staging folder. With a `file`, that gets the members. */
static int take_members(int file, uint32_t *sum) {
    char path[PATH_MAX];
    DIR *members = opendir(staging);
    int is_done = members != NULL;
    for (struct dirent *each; members && (each = readdir(members));) {
        size_t size = 0;
        if (each->d_name[0] == '.')
            continue;
        char *content = read_file(formatted(path, "%s/%s", staging, each->d_name), &size);
        unlink(path);
        formatted(path, "%zu %s\n", size, each->d_name);
        is_done = is_done && content && append(file, sum, path, strlen(path)) &&
                  append(file, sum, content, size);
        free(content);
    }
    if (members)
        closedir(members);
    return is_done;
}

static int pack(const char *target, struct series series, int is_whole) {
    char path[PATH_MAX], line[PATH_MAX];
    uint32_t sum = 1;
    int file = open(formatted(path, "%s/.new", staging), O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    formatted(line, FORMAT "%016llx %llu\n", series.name, series.saves + 1);
    is_whole &= append(file, &sum, line, strlen(line));
    is_whole &= append(file, &sum, BUILD "\n", strlen(BUILD "\n"));
    is_whole &= take_members(file, &sum);
    is_whole &= append(file, &sum, formatted(line, "end %08x\n", sum), TRAILER_BYTES);
    is_whole &= !close(file);
    if (is_whole && !rename(path, target))
        return 1;
    int problem = errno;
    unlink(path);
    errno = problem;
    return 0;
}

/* A daemon may have given the number of standard error to a socket or a file of data. */
static void complain(const char *format, ...) {
    struct stat now;
    va_list arguments;
    va_start(arguments, format);
    if (!fstat(2, &now) && now.st_dev == first_stderr.st_dev && now.st_ino == first_stderr.st_ino)
        vdprintf(2, format, arguments);
    va_end(arguments);
}

/* Processes that end before their first save share a few files, so that the folder stays small.
 * Returns the lock on one that no other process is adding to, and names it in `target`. */
static int lock_pool(char target[PATH_MAX], const char *host) {
    extern HIDDEN char __ehdr_start[];
    char path[PATH_MAX];
    for (int number = 0; number < MOST_POOLS; number++) {
        char name[PATH_MAX];
        formatted(name, "%s-%s-%lu-%lx-%d", host, BUILD_ID, (unsigned long)geteuid(),
                  (unsigned long)((uintptr_t)folder - (uintptr_t)__ehdr_start), number);
        int flags = O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW;
        int lock = open(formatted(path, "%s/.%s.lock", folder, name), flags, 0644);
        if (lock >= 0 && !flock(lock, LOCK_EX | LOCK_NB))
            return formatted(target, "%s/%s.hfcounts", folder, name), lock;
        int is_taken = lock >= 0 && errno == EWOULDBLOCK;
        close(lock);
        if (!is_taken)
            break;
    }
    return -1;
}

/* Adding a pool's counts changes the counters, so only the last save of a process may do so. */
static int save(struct series own, int joins_pool) {
    char target[PATH_MAX], pool[PATH_MAX], place[PATH_MAX];
    struct utsname host;
    struct series series = own;
    uint32_t unused = 0;
    uname(&host);
    if (mkdir(formatted(place, "%s/.%016llx.partial", folder, own.name), 0755))
        return 0;
    staging = place;
    formatted(target, "%s/%s-%016llx.hfcounts", folder, host.nodename, own.name);
    int lock = joins_pool ? lock_pool(pool, host.nodename) : -1;
    if (lock >= 0 && unpack(pool, &series)) {
        strcpy(target, pool);
    } else {
        take_members(-1, &unused);
        series = own;
    }
    int is_saved = pack(target, series, write_counters()), problem = errno;
    close(lock);
    staging = NULL;
    rmdir(place);
    errno = problem;
    return is_saved;
}

/* The thread. */

static struct timespec after(long milliseconds) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    long long nanoseconds = time.tv_nsec + milliseconds * 1000000LL;
    return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

static int wait_for(sem_t *event, long milliseconds) {
    struct timespec deadline = after(milliseconds);
    while (sem_timedwait(event, &deadline))
        if (errno != EINTR)
            return 0;
    return 1;
}

static long long time_of_request(void) {
    char path[PATH_MAX];
    struct stat status;
    if (stat(formatted(path, "%s/save", folder), &status))
        return 0;
    return status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec;
}

/* A process whose main thread has called pthread_exit ends with the last of its own threads. */
static int is_program_over(void) {
    char path[PATH_MAX], status[64];
    DIR *threads = opendir("/proc/self/task");
    int is_over = threads != NULL;
    for (struct dirent *each; is_over && (each = readdir(threads));) {
        if (each->d_name[0] == '.')
            continue;
        int file = open(formatted(path, "/proc/self/task/%s/stat", each->d_name), O_CLOEXEC);
        ssize_t size = read(file, status, sizeof status - 1);
        status[size > 0 ? size : 0] = 0;
        is_over = strstr(status, ") Z ") || strstr(status, "(" THREAD_NAME ")");
        close(file);
    }
    if (threads)
        closedir(threads);
    return is_over;
}

static unsigned long long random_name(void) {
    unsigned long long name = 0;
    struct timespec now = after(0);
    syscall(SYS_getrandom, &name, sizeof name, 1 /* GRND_NONBLOCK */);
    return name ^ (unsigned long long)getpid() << 40 ^ now.tv_sec * 1000000000ULL ^ now.tv_nsec;
}

static void *keep_saving(void *unused) {
    struct series own = {random_name(), 0};
    long long request = time_of_request();
    int has_complained = 0;
    prctl(PR_SET_NAME, THREAD_NAME);
    for (long ticks = 1, is_last = 0; !is_last; ticks++) {
        is_last = wait_for(&is_ending, TICK_MS) || (ticks % 8 == 0 && is_program_over());
        long long newest = time_of_request();
        if (!is_last && newest == request && ticks % (interval * 1000 / TICK_MS))
            continue;
        request = newest;
        pthread_mutex_lock(&saving);
        if (save(own, is_last && !own.saves))
            own.saves++;
        else if (!has_complained++)
            complain("hotforge: cannot save counts in %s: %m\n", folder);
        pthread_mutex_unlock(&saving);
    }
    sem_post(&has_ended);
    return unused;
}

static void start_thread(void) {
    pthread_t thread;
    sigset_t all, before;
    sem_init(&is_ending, 0, 0);
    sem_init(&has_ended, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    owner = pthread_create(&thread, NULL, keep_saving, NULL) ? 0 : getpid();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (owner)
        pthread_detach(thread);
    else
        complain("hotforge: cannot start a thread, so this process saves no counts\n");
}

/* The wait has a limit, since a signal's handler may get here while it holds malloc's lock. */
static void finish(void) {
    if (getpid() == owner && !sem_post(&is_ending) && wait_for(&has_ended, PATIENCE_MS))
        sem_post(&has_ended);
}

static void at_exit(void) {
    finish();
    silence_exit_handlers();
}

/* Takes the place of the C library's for the calls in this binary alone. */
WEAK HIDDEN void _exit(int status) {
    finish();
    for (;;)
        syscall(SYS_exit_group, status);
}

/* A child that is forked during a save would find the runtime in the middle of it. */
static __thread int forks_between_saves;

static void before_fork(void) {
    struct timespec deadline = after(PATIENCE_MS);
    forks_between_saves = !pthread_mutex_timedlock(&saving, &deadline);
}

static void in_parent(void) {
    if (forks_between_saves)
        pthread_mutex_unlock(&saving);
}

static void in_child(void) {
    int had_thread = owner != 0;
    pthread_mutex_init(&saving, NULL);
    owner = 0;
    if (had_thread && forks_between_saves) {
        forget_parents_counts();
        start_thread();
    }
}

__attribute__((constructor)) static void start(void) {
    int errno_at_start = errno;
    const char *named = secure_getenv("HOTFORGE_COUNTS");
    const char *seconds = secure_getenv("HOTFORGE_COUNTS_INTERVAL");
    char resolved[PATH_MAX], *rest = "";
    fstat(2, &first_stderr);
    atexit(at_exit);
    if (seconds && *seconds)
        interval = strtol(seconds, &rest, 10);
    if (*rest || interval < 1 || interval > 1000000) {
        interval = DEFAULT_INTERVAL;
        complain("hotforge: HOTFORGE_COUNTS_INTERVAL must be whole seconds, such as %ld\n", interval);
    }
    if (!named || !*named) {
        complain("hotforge: this is a slow, instrumented build. Set HOTFORGE_COUNTS to a folder "
                 "for its counts, or install the build that pgo.build makes.\n");
    } else if ((mkdir(named, 0777) && errno != EEXIST) || !realpath(named, resolved)) {
        complain("hotforge: cannot save counts in %s: %m\n", named);
    } else if (strlen(resolved) >= sizeof folder || strchr(resolved, '%')) {
        complain("hotforge: HOTFORGE_COUNTS must be a shorter path, and one without %%\n");
    } else {
        strcpy(folder, resolved);
        pthread_atfork(before_fork, in_parent, in_child);
        start_thread();
    }
    errno = errno_at_start;
}
