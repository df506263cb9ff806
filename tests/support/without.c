/* without FEATURE... -- COMMAND...
 *
 * Runs a command as in a container that lacks "namespaces", "ptrace" or "landlock". */

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LANDLOCK_CREATE_RULESET = 444 };

static int forbid(int call) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

int main(int count, char **words) {
    while (strcmp(*++words, "--")) {
        int call = !strcmp(*words, "namespaces") ? SYS_unshare
                   : !strcmp(*words, "ptrace")   ? SYS_ptrace
                                                 : LANDLOCK_CREATE_RULESET;
        if (!forbid(call))
            return perror(*words), 126;
    }
    execvp(words[1], words + 1);
    return perror(words[1]), 127;
}
