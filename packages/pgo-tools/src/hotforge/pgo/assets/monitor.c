/* monitor LOG trace|no-trace slow|full-speed COMMAND...
 *
 * Runs a command, and appends to LOG what it cost, and each path that it or a descendant uses.
 * A record is a letter, its text and a NUL; monitor/launcher.py names the letters.
 *
 * A seccomp filter stops a process only at the system calls that take a path, and ptrace reads
 * their arguments. So static programs, and those that clear their environment, are seen too. The
 * tracer is detached, so that the command's signals, exit status and daemons work as without it. */

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <search.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#if defined __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined __aarch64__ && !defined __AARCH64EB__
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define ARCHITECTURE 0 /* Commands run untraced. */
#endif

/* Older headers lack these. The numbers are alike on both architectures. */
enum { IO_URING_SETUP = 425, OPENAT2 = 437, FACCESSAT2 = 439, GET_SYSCALL_INFO = 0x420e };
struct syscall_info {
    uint32_t operation, architecture;
    uint64_t instruction, stack, number, arguments[6], rest[2];
};

enum action { OPEN, OPEN_HOW, READ, EXECUTE, WRITE, UPDATE, LINK, LIST, CONNECT, HIDE, TRACE };
enum { CWD = -1 };

/* Each call, with the positions of its folder and path among its arguments. */
static const struct call {
    unsigned number;
    enum action action;
    int folder, path;
} calls[] = {
    {SYS_openat, OPEN, 0, 1},        {SYS_newfstatat, READ, 0, 1},
    {SYS_statx, READ, 0, 1},         {SYS_faccessat, READ, 0, 1},
    {FACCESSAT2, READ, 0, 1},        {OPENAT2, OPEN_HOW, 0, 1},
    {SYS_execve, EXECUTE, CWD, 0},   {SYS_execveat, EXECUTE, 0, 1},
    {SYS_renameat, WRITE, 2, 3},     {SYS_renameat2, WRITE, 2, 3},
    {SYS_linkat, LINK, 0, 1},        {SYS_symlinkat, WRITE, 1, 2},
    {SYS_truncate, UPDATE, CWD, 0},  {SYS_getdents64, LIST, 0, 0},
    {SYS_connect, CONNECT, 0, 1},    {IO_URING_SETUP, HIDE, 0, 0},
    {SYS_ptrace, TRACE, 0, 0},       {SYS_chdir, READ, CWD, 0},
#ifdef SYS_open
    {SYS_open, OPEN, CWD, 0},        {SYS_creat, WRITE, CWD, 0},
    {SYS_stat, READ, CWD, 0},        {SYS_lstat, READ, CWD, 0},
    {SYS_access, READ, CWD, 0},      {SYS_rename, WRITE, CWD, 1},
    {SYS_link, LINK, CWD, 0},        {SYS_symlink, WRITE, CWD, 1},
    {SYS_getdents, LIST, 0, 0},
#endif
};
enum { CALLS = sizeof calls / sizeof *calls, TEXT = 2 * PATH_MAX + 32 };

static int log_file;

/* Returns whether the record is new. */
static int record(char letter, const char *text) {
    static void *seen;
    char *line;
    int length = asprintf(&line, "%c%s", letter, text);
    char **found = length < 0 ? NULL : tsearch(line, &seen, (__compar_fn_t)strcmp);
    if (found && *found != line) {
        free(line);
        return 0;
    }
    /* A log with a gap would pass for a whole one. */
    if (!found || write(log_file, line, length + 1) != length + 1) {
        perror("hotforge's monitor");
        _exit(1);
    }
    return 1;
}

static int read_link(char *target, const char *format, int first, int second) {
    char link[64];
    snprintf(link, sizeof link, format, first, second);
    ssize_t length = readlink(link, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = 0;
    return length > 0;
}

/* Reads up to the end of the mapped memory, in two parts, since the second page may be missing. */
static ssize_t peek(pid_t pid, uint64_t address, void *buffer, size_t size) {
    size_t first = 4096 - address % 4096 < size ? 4096 - address % 4096 : size;
    struct iovec here = {buffer, size};
    struct iovec there[] = {{(void *)address, first}, {(void *)(address + first), size - first}};
    ssize_t count = process_vm_readv(pid, &here, 1, there, 2, 0);
    if (count < 0 && errno == EPERM)
        record('?', "");
    return count;
}

static int path_of(pid_t pid, const uint64_t *arguments, int folder, int position, char *path) {
    char name[PATH_MAX], base[PATH_MAX];
    ssize_t count = peek(pid, arguments[position], name, sizeof name);
    if (count <= 0 || !memchr(name, 0, count) || !*name)
        return 0;
    int descriptor = folder == CWD ? AT_FDCWD : (int)arguments[folder];
    const char *link = descriptor == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d";
    if (*name == '/')
        strcpy(path, name);
    else if (read_link(base, link, pid, descriptor))
        sprintf(path, "%s/%s", strcmp(base, "/") ? base : "", name);
    else
        return 0;
    return 1;
}

/* Also records where the path leads, since a link in a build's own folder may lead out of it. */
static void record_read(const char *path) {
    char real[PATH_MAX];
    if (!record('r', path) || !strncmp(path, "/proc/", 6) || !strncmp(path, "/dev/", 5))
        return;
    int descriptor = open(path, O_PATH);
    if (descriptor >= 0 && read_link(real, "/proc/self/fd/%d", descriptor, 0))
        record('r', real);
    close(descriptor);
}

static void record_open(const char *path, uint64_t flags) {
    char text[TEXT + 32];
    struct stat status;
    if ((flags & O_ACCMODE) == O_RDONLY || (flags & O_TMPFILE) == O_TMPFILE) {
        record_read(path);
    } else if (flags & (O_TRUNC | O_EXCL)) {
        record('w', path);
    } else if ((flags & O_APPEND) && (flags & O_ACCMODE) == O_WRONLY) {
        sprintf(text, "%lld %s", stat(path, &status) ? 0 : (long long)status.st_size, path);
        record('a', text);
    } else {
        record('u', path);
    }
}

static void record_call(pid_t pid, const struct call *call, const uint64_t *arguments) {
    char path[TEXT];
    struct stat status;
    uint64_t flags = 0;
    sa_family_t family = 0;
    if (call->action == HIDE || call->action == TRACE) {
        record(call->action == HIDE ? '?' : '!', "");
    } else if (call->action == CONNECT) {
        peek(pid, arguments[1], &family, sizeof family);
        if (family == AF_INET || family == AF_INET6)
            record('n', "");
    } else if (call->action == LIST) {
        if (read_link(path, "/proc/%d/fd/%d", pid, arguments[0]))
            record('l', path);
    } else if (!path_of(pid, arguments, call->folder, call->path, path)) {
        return;
    } else if (call->action == OPEN) {
        record_open(path, arguments[call->path + 1]);
    } else if (call->action == OPEN_HOW) {
        peek(pid, arguments[2], &flags, sizeof flags);
        record_open(path, flags);
    } else if (call->action == WRITE || call->action == UPDATE) {
        record(call->action == WRITE ? 'w' : 'u', path);
    } else if (call->action == LINK) { /* A new link changes its target's ctime. */
        record('u', path);
        if (call->folder == CWD ? path_of(pid, arguments, CWD, 1, path)
                                : path_of(pid, arguments, 2, 3, path))
            record('w', path);
    } else {
        record_read(path);
        if (call->action == EXECUTE && !stat(path, &status) && status.st_mode & (S_ISUID | S_ISGID))
            record('!', "");
    }
}

static void at_system_call(pid_t pid) {
    struct syscall_info info = {0};
    long size = syscall(SYS_ptrace, GET_SYSCALL_INFO, pid, sizeof info, &info);
    if (size < 0 && errno == ESRCH)
        return;
    if (size < 0 || info.architecture != ARCHITECTURE) {
        record('?', "");
        return;
    }
    for (const struct call *call = calls; call < calls + CALLS; call++)
        if (call->number == info.number)
            record_call(pid, call, info.arguments);
}

static void trace_until_all_have_ended(void) {
    char program[PATH_MAX];
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status))
            continue;
        int event = status >> 16, signal = WSTOPSIG(status);
        if (event == PTRACE_EVENT_SECCOMP)
            at_system_call(pid);
        if (event == PTRACE_EVENT_EXEC && read_link(program, "/proc/%d/exe", pid, 0))
            record('r', program); /* For a script, its interpreter. */
        if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
            ptrace(PTRACE_LISTEN, pid, 0, 0);
        else
            ptrace(PTRACE_CONT, pid, 0, event ? 0L : (long)signal);
    }
}

/* Returns true in a new process that is in no way the command's child, and false in the caller. */
static int detach(void) {
    pid_t middle = fork();
    if (middle != 0) {
        waitpid(middle, NULL, 0);
        return 0;
    }
    if (setsid() < 0 || chdir("/") < 0 || fork() != 0)
        _exit(0);
    for (int descriptor = 0; descriptor < 3; descriptor++)
        close(descriptor);
    return 1;
}

static int install_filter(void) {
#define LOAD(field) \
    (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define JUMP(test, value, yes, no) (struct sock_filter)BPF_JUMP(BPF_JMP | test, value, yes, no)
#define RETURN(verdict) (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict)
    struct sock_filter code[CALLS + 10] = {
        LOAD(arch),
        JUMP(BPF_JEQ, ARCHITECTURE, 0, CALLS + 6),
        LOAD(nr),
        /* glibc's fstat is newfstatat without a path. */
        JUMP(BPF_JEQ, SYS_newfstatat, 0, 3),
        LOAD(args[3]),
        JUMP(BPF_JSET, AT_EMPTY_PATH, CALLS + 1, 0),
        LOAD(nr),
    };
    unsigned short length = 7;
    for (int index = 0; index < CALLS; index++)
        code[length++] = JUMP(BPF_JEQ, calls[index].number, CALLS - index, 0);
    code[length++] = RETURN(SECCOMP_RET_ALLOW);
    code[length++] = RETURN(SECCOMP_RET_TRACE);
    struct sock_fprog program = {length, code};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static void start_tracing(void) {
    long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                   PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
    pid_t command = getpid();
    int attached[2];
    char byte = 0;
    if (!ARCHITECTURE || pipe2(attached, O_CLOEXEC) < 0)
        return;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    if (detach()) {
        if (!ptrace(PTRACE_SEIZE, command, 0, options) && write(attached[1], &byte, 1) == 1)
            trace_until_all_have_ended();
        _exit(0);
    }
    close(attached[1]);
    if (read(attached[0], &byte, 1) == 1 && install_filter())
        record('t', "");
    prctl(PR_SET_PTRACER, 0, 0, 0, 0);
}

static long microseconds(struct timeval time) { return time.tv_sec * 1000000L + time.tv_usec; }

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000L + time.tv_nsec / 1000;
}

/* Lets the process group run for a quarter of the time, for as long as it exists.
 *
 * Each process is signalled by its own number: one that is just leaving the group would get the
 * group's SIGSTOP and miss its SIGCONT. Children resume first, so no shell sees a stopped job. */
static void slow_down(pid_t group) {
    enum { MOST_PROCESSES = 4096, LONGEST_PAUSE = 100000 };
    pid_t stopped[MOST_PROCESSES];
    DIR *processes = opendir("/proc");
    while (processes && !kill(-group, 0)) {
        long resumed = now();
        int count = 0;
        usleep(2000);
        rewinddir(processes);
        for (struct dirent *entry; count < MOST_PROCESSES && (entry = readdir(processes));) {
            pid_t pid = atoi(entry->d_name);
            if (pid > 0 && getpgid(pid) == group && !kill(pid, SIGSTOP))
                stopped[count++] = pid;
        }
        long pause = 3 * (now() - resumed);
        usleep(pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE);
        while (count > 0)
            kill(stopped[--count], SIGCONT);
    }
    _exit(0);
}

int main(int count, char **words) {
    char text[128];
    struct rusage usage;
    int status;
    pid_t group = getpgrp();
    if (count < 5 || (log_file = open(words[1], O_WRONLY | O_APPEND | O_CLOEXEC)) < 0) {
        perror("hotforge's monitor");
        return 126;
    }
    if (!strcmp(words[3], "slow") && detach())
        slow_down(group);
    /* This process inherits the peak memory of the Python that started it, and a child does not. */
    long started = now();
    pid_t command = fork();
    if (command == 0) {
        if (!strcmp(words[2], "trace"))
            start_tracing();
        execvp(words[4], words + 4);
        perror(words[4]);
        _exit(127);
    }
    signal(SIGTERM, SIG_IGN); /* A server is stopped so, and its cost must still be recorded. */
    if (command < 0 || wait4(command, &status, 0, &usage) < 0) {
        perror("hotforge's monitor");
        return 126;
    }
    sprintf(text, "%ld", usage.ru_maxrss);
    record('m', text);
    sprintf(text, "%ld %ld %ld %ld", now() - started, microseconds(usage.ru_utime),
            microseconds(usage.ru_stime), usage.ru_minflt + usage.ru_majflt);
    record('c', text);
    if (WIFSIGNALED(status)) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 126;
}
