/* A seccomp filter stops a process only at the system calls that matter here, and ptrace reads
 * their arguments. So static programs, and those that clear their environment, are seen too. The
 * tracer is detached, so that the command's signals and exit status work as without it. */

#include "monitor.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <search.h>
#include <stddef.h>
#include <sys/mman.h>

#if defined __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined __aarch64__ && !defined __AARCH64EB__
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define ARCHITECTURE 0 /* Commands run untraced. */
#endif

/* Older headers lack these. The numbers are alike on both architectures. */
enum {
    IO_URING_SETUP = 425, OPENAT2 = 437, FACCESSAT2 = 439, FCHMODAT2 = 452, SETXATTRAT = 463,
    REMOVEXATTRAT = 466,
    GET_SYSCALL_INFO = 0x420e,
};
struct syscall_info {
    uint32_t operation, architecture;
    uint64_t instruction, stack, number_or_result, arguments[6], rest[2];
};

static const struct call calls[] = {
    {SYS_newfstatat, STATUS, 0, 1},      {SYS_statx, STATUS, 0, 1},
    {SYS_faccessat, STATUS, 0, 1},       {FACCESSAT2, STATUS, 0, 1},
    {SYS_chdir, STATUS, CWD, 0},         {SYS_mmap, MAP, 4, NO_PATH},
    {SYS_execve, EXECUTE, CWD, 0},       {SYS_execveat, EXECUTE, 0, 1},
    {SYS_openat, OPEN, 0, 1},            {OPENAT2, OPEN_HOW, 0, 1},
    {SYS_symlinkat, WRITE, 1, 2},        {SYS_truncate, UPDATE, CWD, 0},
    {SYS_renameat, MOVE, 0, 1},          {SYS_renameat2, MOVE, 0, 1},
    {SYS_linkat, LINK, 0, 1},            {SYS_mkdirat, CREATE, 0, 1},
    {SYS_unlinkat, REMOVE, 0, 1},        {SYS_mknodat, CREATE, 0, 1},
    {SYS_fchmodat, METADATA, 0, 1},      {FCHMODAT2, METADATA, 0, 1},
    {SYS_fchownat, METADATA, 0, 1},      {SYS_utimensat, METADATA, 0, 1},
    {SYS_fchmod, METADATA, 0, NO_PATH},  {SYS_fchown, METADATA, 0, NO_PATH},
    {SYS_setxattr, METADATA, CWD, 0},    {SYS_lsetxattr, METADATA, CWD, 0},
    {SYS_removexattr, METADATA, CWD, 0}, {SYS_lremovexattr, METADATA, CWD, 0},
    {SETXATTRAT, METADATA, 0, 1},        {REMOVEXATTRAT, METADATA, 0, 1},
    {SYS_fsetxattr, METADATA, 0, NO_PATH}, {SYS_fremovexattr, METADATA, 0, NO_PATH},
    {IO_URING_SETUP, HIDE},              {SYS_open_by_handle_at, HIDE},
    {SYS_ptrace, TRACE},                 {SYS_write, SEND},
    {SYS_pwrite64, SEND},                {SYS_sendto, SEND},
    {SYS_writev, SEND_VECTOR},           {SYS_sendmsg, SEND_MESSAGE},
#ifdef SYS_open
    {SYS_stat, STATUS, CWD, 0},          {SYS_lstat, STATUS, CWD, 0},
    {SYS_access, STATUS, CWD, 0},        {SYS_open, OPEN, CWD, 0},
    {SYS_creat, WRITE, CWD, 0},          {SYS_symlink, WRITE, CWD, 1},
    {SYS_rename, MOVE, CWD, 0},          {SYS_link, LINK, CWD, 0},
    {SYS_mkdir, CREATE, CWD, 0},         {SYS_rmdir, REMOVE, CWD, 0},
    {SYS_unlink, REMOVE, CWD, 0},        {SYS_mknod, CREATE, CWD, 0},
    {SYS_chmod, METADATA, CWD, 0},       {SYS_chown, METADATA, CWD, 0},
    {SYS_lchown, METADATA, CWD, 0},      {SYS_utime, METADATA, CWD, 0},
    {SYS_utimes, METADATA, CWD, 0},      {SYS_futimesat, METADATA, 0, 1},
#endif
};
enum { CALLS = sizeof calls / sizeof *calls };
enum { ANY_EVENT = WEXITED | WSTOPPED | WNOWAIT | __WALL, POLL_MICROSECONDS = 60, LONGEST_PAUSE = 63 };
static pid_t monitor;

int read_link(char *target, const char *format, int first, int second) {
    char link[64];
    snprintf(link, sizeof link, format, first, second);
    ssize_t length = readlink(link, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = 0;
    return length > 0;
}

/* Reads up to the end of the mapped memory, in two parts, since the second page may be missing. */
ssize_t peek(pid_t pid, uint64_t address, void *buffer, size_t size) {
    size_t first = 4096 - address % 4096 < size ? 4096 - address % 4096 : size;
    struct iovec here = {buffer, size};
    struct iovec there[] = {{(void *)address, first}, {(void *)(address + first), size - first}};
    ssize_t count = process_vm_readv(pid, &here, 1, there, 2, 0);
    if (count < 0 && errno == EPERM)
        record('?', "");
    return count;
}

static int by_thread(const void *one, const void *other) {
    return ((const struct stop *)one)->pid - ((const struct stop *)other)->pid;
}

/* The last call of a thread, which is needed again when that call returns. */
static struct stop *stop_of(pid_t pid) {
    static void *stops;
    struct stop **found = tfind(&(struct stop){pid}, &stops, by_thread), *new;
    if (!found && (new = calloc(1, sizeof *new)))
        new->pid = pid, new->start = -1, found = tsearch(new, &stops, by_thread);
    if (!found)
        _exit(1);
    return *found;
}

/* Returns whether the thread is to stop again when the call returns. */
static int at_system_call(pid_t pid, int has_returned) {
    struct syscall_info info = {0};
    struct stop *stop = stop_of(pid);
    long size = syscall(SYS_ptrace, GET_SYSCALL_INFO, pid, sizeof info, &info);
    if (size < 0 || info.architecture != ARCHITECTURE) {
        if (size >= 0 || errno != ESRCH)
            record('?', "");
        return 0;
    }
    if (has_returned) {
        stop->is_diverted ? restore_arguments(stop) : capture(stop, info.number_or_result);
        return 0;
    }
    *stop = (struct stop){pid, calls, .start = stop->start};
    memcpy(stop->arguments, info.arguments, sizeof info.arguments);
    while (stop->call->number != info.number_or_result)
        if (++stop->call == calls + CALLS)
            return 0; /* The program has a filter of its own. */
    if (stop->call->action >= SEND)
        return is_captured(stop);
    if (options.confined_count && divert_if_outside(stop))
        return stop->is_diverted;
    if (options.journal)
        note_changes(stop);
    if (options.trace || stop->call->action == TRACE)
        record_paths(stop);
    return 0;
}

/* The journal's entry for the program that a process, or the nearest of its ancestors, runs. */
static long start_of(pid_t pid) {
    char text[512];
    while (pid > 1 && stop_of(pid)->start < 0) {
        sprintf(text, "/proc/%d/stat", pid);
        int descriptor = open(text, O_RDONLY);
        ssize_t length = read(descriptor, text, sizeof text - 1);
        text[length > 0 ? length : 0] = 0;
        close(descriptor);
        if (!strrchr(text, ')') || sscanf(strrchr(text, ')'), ") %*c %d", &pid) != 1 || pid == monitor)
            return -1;
    }
    return stop_of(pid)->start;
}

/* Calls come in bursts, and waking an idle processor takes longer than polling for the next.
 * Polling in vain may keep a process from running, so it is then left out for a while. */
static void poll_for_event(void) {
    static int pause, to_skip;
    siginfo_t event = {0};
    if (to_skip && to_skip--)
        return;
    long end = now() + POLL_MICROSECONDS;
    while (!waitid(P_ALL, 0, &event, ANY_EVENT | WNOHANG) && !event.si_pid && now() < end)
        continue;
    if (event.si_pid)
        pause -= pause > 0;
    else
        to_skip = pause = pause < LONGEST_PAUSE ? 2 * pause + 1 : pause;
}

/* As waitpid. The journal gets the end of a process before its parent can learn of it. */
static pid_t next_event(int *status) {
    siginfo_t event = {0};
    poll_for_event();
    if (!options.journal || waitid(P_ALL, 0, &event, ANY_EVENT))
        return waitpid(-1, status, __WALL);
    struct stop *stop = stop_of(event.si_pid);
    if (event.si_code != CLD_TRAPPED && event.si_code != CLD_STOPPED && stop->start >= 0) {
        note_end(stop->start, event.si_code == CLD_EXITED && !event.si_status);
        stop->start = -1;
    }
    return waitpid(event.si_pid, status, __WALL);
}

static void trace_until_all_have_ended(void) {
    char program[PATH_MAX];
    int status;
    for (pid_t pid; (pid = next_event(&status)) > 0;) {
        if (!WIFSTOPPED(status))
            continue;
        int event = status >> 16, signal = WSTOPSIG(status), has_returned = signal == (SIGTRAP | 0x80);
        if (event == PTRACE_EVENT_CLONE)
            record('T', "");
        if (event == PTRACE_EVENT_EXEC && options.journal)
            stop_of(pid)->start = note_start(pid, start_of(pid), NULL);
        if (event == PTRACE_EVENT_EXEC && options.trace && read_link(program, "/proc/%d/exe", pid, 0))
            record('x', program); /* For a script, its interpreter. */
        if (event == PTRACE_EVENT_SECCOMP || has_returned)
            ptrace(at_system_call(pid, has_returned) ? PTRACE_SYSCALL : PTRACE_CONT, pid, 0, 0L);
        else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
            ptrace(PTRACE_LISTEN, pid, 0, 0);
        else
            ptrace(PTRACE_CONT, pid, 0, event ? 0L : (long)signal);
    }
}

static int is_watched(const struct call *call) {
    if (call->action == METADATA)
        return options.confined_count;
    if (call->action >= SEND)
        return options.streams != NULL;
    if (call->action == CREATE || call->action == LINK)
        return options.trace || options.confined_count;
    return options.trace || call->action >= OPEN;
}

static int install_filter(void) {
#define LOAD(field) \
    (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define JUMP(test, value, yes, no) (struct sock_filter)BPF_JUMP(BPF_JMP | test, value, yes, no)
#define RETURN(verdict) (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict)
    struct sock_filter code[5 * CALLS + 5] = {
        LOAD(arch),
        JUMP(BPF_JEQ, ARCHITECTURE, 1, 0),
        RETURN(SECCOMP_RET_TRACE),
        LOAD(nr),
    };
    unsigned short length = 4;
    for (const struct call *call = calls; call < calls + CALLS; call++) {
        /* Only a mapping of code shows that a library is loaded, glibc's fstat is newfstatat without
         * a path, and a build is not slowed by watching what it reads. */
        int is_fstat = call->number == SYS_newfstatat, is_open = call->action == OPEN && !options.trace;
        int position = call->action == MAP ? 2 : is_fstat ? 3 : is_open ? call->path + 1 : 0;
        unsigned bits = is_open ? O_ACCMODE | O_CREAT | O_TRUNC : is_fstat ? AT_EMPTY_PATH : PROT_EXEC;
        if (!is_watched(call))
            continue;
        code[length++] = JUMP(BPF_JEQ, call->number, 0, position ? 4 : 1);
        if (position) {
            code[length++] = LOAD(args[position]);
            code[length++] = JUMP(BPF_JSET, bits, !is_fstat, is_fstat);
            code[length++] = RETURN(SECCOMP_RET_ALLOW);
        }
        code[length++] = RETURN(SECCOMP_RET_TRACE);
    }
    code[length++] = RETURN(SECCOMP_RET_ALLOW);
    struct sock_fprog program = {length, code};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

/* Returns whether the calling process is traced from now on. */
int start_tracing(void) {
    long events = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                  PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;
    pid_t command = getpid();
    int attached[2];
    char byte = 0;
    monitor = getppid();
    if (!ARCHITECTURE || pipe2(attached, O_CLOEXEC) < 0)
        return 0;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    if (detach()) {
        if (!ptrace(PTRACE_SEIZE, command, 0, events | PTRACE_O_EXITKILL) &&
            write(attached[1], &byte, 1) == 1)
            trace_until_all_have_ended();
        _exit(0);
    }
    close(attached[1]);
    int is_traced = read(attached[0], &byte, 1) == 1 && install_filter();
    prctl(PR_SET_PTRACER, 0, 0, 0, 0);
    return is_traced;
}
