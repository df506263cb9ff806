/* Keeps a command from changing files outside some folders, or from reaching the network.
 *
 * The tracer lets a change outside them seem to succeed, so that an install step goes on.
 * Landlock, where the kernel has it, refuses whatever the tracer cannot see. */

#include "monitor.h"

#include <elf.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/user.h>

static int is_outside(const char *path, int is_followed) {
    char real[TEXT + NAME_MAX + 2];
    struct stat status;
    /* These mean the traced process's own descriptors, which the tracer cannot resolve. */
    if (!strncmp(path, "/dev/std", 8) || !strncmp(path, "/dev/fd/", 8) || !strncmp(path, "/proc/self/", 11))
        return 0;
    if (is_followed && !stat(path, &status) && S_ISCHR(status.st_mode))
        return 0;
    resolve(path, is_followed, real, 0);
    for (int index = 0; index < options.confined_count; index++)
        if (is_below(real, options.confined[index]))
            return 0;
    record('d', real);
    return 1;
}

/* Gives the stopped call another number, or -1 for none, and its first two arguments. */
static void rewrite(pid_t pid, const long *number, uint64_t first, uint64_t second) {
#if defined __x86_64__ || defined __aarch64__
    struct user_regs_struct registers;
    struct iovec where = {&registers, sizeof registers};
    ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &where);
#ifdef __x86_64__
    registers.rdi = first, registers.rsi = second;
    if (number)
        registers.orig_rax = *number, registers.rax = 0;
#else
    registers.regs[1] = second;
    if (number) { /* The first argument's register also takes the result. */
        registers.regs[0] = *number < 0 ? 0 : first;
        ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL, &(struct iovec){&(int){*number}, sizeof(int)});
    }
#endif
    ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &where);
#endif
}

static int follows_links(const struct stop *stop) {
    unsigned number = stop->call->number;
    if (number == SYS_fchownat || number == SYS_utimensat)
        return !(stop->arguments[number == SYS_fchownat ? 4 : 3] & AT_SYMLINK_NOFOLLOW);
#ifdef SYS_open
    if (number == SYS_lchown || number == SYS_creat)
        return number == SYS_creat;
#endif
    return stop->call->action == METADATA || stop->call->action == UPDATE;
}

/* A file that is opened for writing becomes one in memory, and any other change is skipped. */
int divert_if_outside(struct stop *stop) {
    char path[TEXT], second[TEXT];
    const struct call *call = stop->call;
    if (call->action < OPEN || call->action > METADATA || !path_of(stop, call->folder, call->path, path))
        return 0;
    if (call->action == OPEN || call->action == OPEN_HOW) {
        uint64_t flags = open_flags(stop);
        if (!(flags & (O_ACCMODE | O_CREAT | O_TRUNC)) || !is_outside(path, 1))
            return 0;
        rewrite(stop->pid, &(long){SYS_memfd_create}, stop->arguments[call->path], !!(flags & O_CLOEXEC));
        return stop->is_diverted = 1;
    }
    /* mkdir -p tries each folder on its way, and must be told that it is there. */
    int is_mkdir = call->number == SYS_mkdirat;
#ifdef SYS_mkdir
    is_mkdir |= call->number == SYS_mkdir;
#endif
    if (is_mkdir && !access(path, F_OK))
        return 0;
    int has_second = (call->action == MOVE || call->action == LINK) && second_path_of(stop, second);
    if (!(has_second && is_outside(second, 0)) && !is_outside(path, follows_links(stop)))
        return 0;
    rewrite(stop->pid, &(long){-1}, stop->arguments[0], stop->arguments[1]);
    return 1;
}

void restore_arguments(const struct stop *stop) {
    rewrite(stop->pid, NULL, stop->arguments[0], stop->arguments[1]);
}

int confine_by_landlock(void) {
    /* As linux/landlock.h has them, which older systems lack. */
    enum { CREATE_RULESET = 444, ADD_RULE, RESTRICT_SELF, PATH_BENEATH = 1 };
    enum { WRITE_FILE = 1 << 1, MAKE_OR_REMOVE = 0x1ff0, REFER = 1 << 13, TRUNCATE = 1 << 14 };
    long version = syscall(CREATE_RULESET, NULL, 0, 1);
    uint64_t changes = WRITE_FILE | MAKE_OR_REMOVE | REFER | (version >= 3 ? TRUNCATE : 0);
    /* The first version forbids every rename from one folder to another. */
    int rules = version >= 2 ? syscall(CREATE_RULESET, &changes, sizeof changes, 0) : -1;
    const char *devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts"};
    for (int index = -(int)(sizeof devices / sizeof *devices); rules >= 0 && index < options.confined_count; index++) {
        struct __attribute__((packed)) {
            uint64_t allowed;
            int32_t place;
        } rule = {index < 0 ? changes & (WRITE_FILE | TRUNCATE) : changes,
                  open(index < 0 ? devices[-index - 1] : options.confined[index], O_PATH | O_CLOEXEC)};
        syscall(ADD_RULE, rules, PATH_BENEATH, &rule, 0);
    }
    return rules >= 0 && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !syscall(RESTRICT_SELF, rules, 0);
}

int enter_new_network(void) {
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_RUNNING};
    return enter_namespace(CLONE_NEWNET) &&
           !ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCSIFFLAGS, &loopback);
}

/* A child tries first, since a process that gets only half way cannot go back. */
int succeeds_in_full(int (*step)(void)) {
    int status;
    pid_t trial = fork();
    if (trial == 0)
        _exit(!step());
    return trial > 0 && waitpid(trial, &status, 0) == trial && !status && step();
}
