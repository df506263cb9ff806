/* monitor LOG OPTION... -- COMMAND...
 *
 * Runs a command, and appends to LOG what it cost. A record is a letter, its text and a NUL;
 * monitor/launcher.py names the letters.
 *
 *   trace         Record each path that the command or a descendant uses.
 *                 A process that looks at a file named hotforge-unit also gets its own records
 *                 and its descendants' appended to that file.
 *   streams=FILE  With trace, copy to FILE what they send to /dev/null or through pipes,
 *   sockets       and also what they send through sockets.
 *   confine=DIR   Let them change no file outside DIR.
 *   offline       Give them a network of their own, with loopback alone, if that is allowed.
 *   slow          Let them run for a quarter of the time.
 *   idle          Record for how long none of them was running or ready to run. */

#include "monitor.h"

#include <search.h>
#include <sys/resource.h>

struct options options;
const char *unit_file;
static int log_file;

/* Returns whether the record is new. */
int record(char letter, const char *text) {
    static void *seen;
    char *line;
    int length = asprintf(&line, "%c%s", letter, text);
    char **found = length < 0 ? NULL : tsearch(line, &seen, (__compar_fn_t)strcmp);
    int copy = found && unit_file ? open(unit_file, O_WRONLY | O_APPEND | O_NOFOLLOW) : -1;
    if (copy >= 0 && (write(copy, line, length + 1) != length + 1 || close(copy)))
        found = NULL;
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

/* Returns true in a new process that is in no way the command's child, and false in the caller. */
int detach(void) {
    pid_t middle = fork();
    if (middle != 0) {
        waitpid(middle, NULL, 0);
        return 0;
    }
    if (setsid() < 0 || chdir("/") < 0 || fork() != 0)
        _exit(0);
    signal(SIGTERM, SIG_IGN); /* It must outlast the command's own orderly end. */
    for (int descriptor = 0; descriptor < 3; descriptor++)
        close(descriptor);
    return 1;
}

static long microseconds(struct timeval time) { return time.tv_sec * 1000000L + time.tv_usec; }

static char **read_options(char **words) {
    for (; *words && strcmp(*words, "--"); words++) {
        options.trace |= !strcmp(*words, "trace");
        options.slow |= !strcmp(*words, "slow");
        options.idle |= !strcmp(*words, "idle");
        options.offline |= !strcmp(*words, "offline");
        options.sockets |= !strcmp(*words, "sockets");
        if (!strncmp(*words, "streams=", 8))
            options.streams = *words + 8;
        if (!strncmp(*words, "confine=", 8))
            options.confine = *words + 8;
    }
    return *words ? words + 1 : words;
}

static void become(char **command) {
    if (options.offline && leave_the_network())
        record('o', "");
    int is_traced = options.trace && start_tracing() && record('t', "");
    if (options.confine && !confine_by_landlock() && !is_traced) {
        record('f', "");
        _exit(126);
    }
    execvp(*command, command);
    perror(*command);
    _exit(127);
}

int main(int count, char **words) {
    char text[128], **command = count > 2 ? read_options(words + 2) : NULL;
    struct rusage usage;
    int status;
    pid_t group = getpgrp();
    if (!command || !*command || (log_file = open(words[1], O_WRONLY | O_APPEND | O_CLOEXEC)) < 0) {
        perror("hotforge's monitor");
        return 126;
    }
    if (options.slow && detach())
        slow_down(group);
    if (options.idle)
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); /* So that orphans are still found. */
    /* This process inherits the peak memory of the Python that started it, and a child does not. */
    pid_t child = fork();
    if (child == 0)
        become(command);
    signal(SIGTERM, SIG_IGN); /* A server is stopped so, and its cost must still be recorded. */
    long idle = child > 0 && options.idle ? idle_until_end(child) : 0;
    if (child < 0 || wait4(child, &status, 0, &usage) < 0) {
        perror("hotforge's monitor");
        return 126;
    }
    sprintf(text, "%ld", usage.ru_maxrss);
    record('m', text);
    sprintf(text, "%ld %ld %ld %ld", idle, microseconds(usage.ru_utime),
            microseconds(usage.ru_stime), usage.ru_minflt + usage.ru_majflt);
    record('c', text);
    if (WIFSIGNALED(status)) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 126;
}
