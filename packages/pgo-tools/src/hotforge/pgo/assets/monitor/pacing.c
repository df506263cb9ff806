/* Slows a command down, or watches for how long it has nothing to do. */

#include "monitor.h"

#include <dirent.h>
#include <time.h>

long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000L + time.tv_nsec / 1000;
}

/* Lets the process group run for a quarter of the time, for as long as it exists.
 *
 * Each process is signalled by its own number: one that is just leaving the group would get the
 * group's SIGSTOP and miss its SIGCONT. Children resume first, so no shell sees a stopped job. */
void slow_down(pid_t group) {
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

static FILE *open_of_thread(pid_t process, const char *thread, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/task/%s/%s", process, thread, name);
    return fopen(path, "re");
}

/* Whether a thread of a descendant, or of the process itself if that counts, wants a processor. */
static int is_runnable(pid_t process, int counts_itself) {
    char line[512];
    int found = 0;
    snprintf(line, sizeof line, "/proc/%d/task", process);
    DIR *threads = opendir(line);
    for (struct dirent *entry; threads && !found && (entry = readdir(threads));) {
        FILE *file = counts_itself ? open_of_thread(process, entry->d_name, "stat") : NULL;
        if (file) {
            char *state = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
            found = state && state[2] == 'R';
            fclose(file);
        }
        if (!found && (file = open_of_thread(process, entry->d_name, "children"))) {
            for (pid_t child; !found && fscanf(file, "%d", &child) == 1;)
                found = is_runnable(child, 1);
            fclose(file);
        }
    }
    if (threads)
        closedir(threads);
    return found;
}

/* Microseconds. Time in the run queue is not idle, so other programs' load does not add to it. */
long idle_until_end(pid_t command) {
    long idle = 0;
    if (access("/proc/thread-self/children", R_OK))
        return 0;
    for (long before = now(), looking = 0;;) {
        siginfo_t ended = {0};
        usleep(1000 + 10 * (looking < 2000 ? looking : 2000));
        long woken = now();
        int is_idle = !is_runnable(getpid(), 0);
        if (waitid(P_PID, command, &ended, WEXITED | WNOHANG | WNOWAIT) || ended.si_pid)
            return idle;
        idle += is_idle ? woken - before : 0;
        looking = now() - woken;
        before = woken;
    }
}
