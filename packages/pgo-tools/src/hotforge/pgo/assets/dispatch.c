/* Linked into a program that has a twin for newer processors, and into that twin.
 *
 * The twin lies in the same folder, so it finds its libraries and data as the program would. If
 * the processor is too old or the twin is gone, the program itself goes on. */

#include <limits.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static void start(int count, char **arguments, char **environment) {
#ifdef TWIN
    char path[PATH_MAX + sizeof TWIN] = "";
    __builtin_cpu_init();
    if ((SUPPORTED) && readlink("/proc/self/exe", path, PATH_MAX) > 0 && *path == '/') {
        strcpy(strrchr(path, '/') + 1, TWIN);
        execve(path, arguments, environment);
    }
#else
    /* So that ps and pgrep show the program's own name. */
    if (count > 0)
        prctl(PR_SET_NAME, strrchr(*arguments, '/') ? strrchr(*arguments, '/') + 1 : *arguments);
#endif
}

__attribute__((section(".preinit_array"), used)) static void (*run_first)(int, char **,
                                                                          char **) = start;
