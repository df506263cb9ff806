/* monitor LOG OPTION... -- COMMAND...
 *
 * Runs a command, and appends to LOG what it cost. A record is a letter, its text and a NUL;
 * monitor/launcher.py names the letters.
 *
 *   trace             Record each path that the command or a descendant uses.
 *   untraced          Trace nothing, whatever the other options would need.
 *   streams FILE      With trace, copy to FILE what they send to /dev/null or through pipes,
 *   sockets           and also what they send through sockets.
 *   journal DIR       Write to DIR each program that they start (journal.c),
 *   keep DIR          and the old content of each file that they change below this folder.
 *   replace FILE OLD NEW  With journal, put NEW in the place of FILE once that has OLD's content.
 *   wrap              With journal, trace nothing and note the command alone.
 *   mount DIR PLACE   Show them DIR at PLACE. mount-read-only does the same.
 *   folder DIR        Start the command in DIR, after the mounts.
 *   confine DIR       Let them change no file outside the folders that are named so.
 *   private-memory    With confine, give them a /dev/shm of their own, if that is allowed.
 *   offline           Give them a network of their own, with loopback alone, if that is allowed.
 *   slow              Let them run for a quarter of the time.
 *   idle              Record for how long none of them was running or ready to run. */

#include "monitor.h"

#include <search.h>
#include <sys/resource.h>

struct options options;
static int log_file;

/* Returns whether the record is new. */
int record(char letter, const char *text) {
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
    for (int count = 0; *words && strcmp(*words, "--") && count < MOST_OPTIONS; words++, count++) {
        options.trace |= !strcmp(*words, "trace");
        options.slow |= !strcmp(*words, "slow");
        options.idle |= !strcmp(*words, "idle");
        options.offline |= !strcmp(*words, "offline");
        options.sockets |= !strcmp(*words, "sockets");
        options.untraced |= !strcmp(*words, "untraced");
        options.private_memory |= !strcmp(*words, "private-memory");
        options.wrap |= !strcmp(*words, "wrap");
        if (!strcmp(*words, "streams"))
            options.streams = *++words;
        else if (!strcmp(*words, "journal"))
            options.journal = *++words;
        else if (!strcmp(*words, "keep"))
            options.keep = *++words;
        else if (!strcmp(*words, "folder"))
            options.folder = *++words;
        else if (!strcmp(*words, "confine"))
            options.confined[options.confined_count++] = *++words;
        else if (!strncmp(*words, "mount", 5))
            options.mounts[options.mount_count++] = words, words += 2;
        else if (!strcmp(*words, "replace"))
            options.replacements[options.replacement_count++] = words, words += 3;
    }
    return *words && !strcmp(*words, "--") ? words + 1 : NULL;
}

/* $PWD stays as it is if it is another name of that folder. */
static int enter_folder(const char *folder) {
    char named[PATH_MAX];
    int is_same = getenv("PWD") && realpath(getenv("PWD"), named) && !strcmp(named, folder);
    return !chdir(folder) && (is_same || !setenv("PWD", folder, 1));
}

static void become(char **command) {
    if ((options.mount_count && !enter_view()) || (options.folder && !enter_folder(options.folder))) {
        perror("hotforge's monitor cannot show the command its folder");
        _exit(126);
    }
    if (options.private_memory && options.confined_count && succeeds_in_full(mount_shared_memory))
        options.confined[options.confined_count++] = "/dev/shm";
    if (options.offline)
        succeeds_in_full(enter_new_network);
    int wants_tracer = options.trace || options.confined_count || (options.journal && !options.wrap);
    int is_traced = wants_tracer && !options.untraced && start_tracing() && record('t', "");
    if (options.confined_count && !confine_by_landlock() && !is_traced) {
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
    struct stat output;
    int status;
    pid_t group = getpgrp();
    if (!command || !*command || (log_file = open(words[1], O_WRONLY | O_APPEND | O_CLOEXEC)) < 0) {
        perror("hotforge's monitor");
        return 126;
    }
    if (!fstat(STDOUT_FILENO, &output))
        options.own_output = output.st_ino;
    if (options.slow && detach())
        slow_down(group);
    if (options.idle)
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); /* So that orphans are still found. */
    long start = options.wrap ? note_start(getpid(), -1, command) : -1;
    if (options.wrap)
        note_operands(command);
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
    if (options.wrap)
        note_end(start, !status), note_operands(command);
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
