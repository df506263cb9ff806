/* Calls step() a known number of times, and then lives on or ends in the way that it is told. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int sink;

__attribute__((noinline)) void step(void) { sink++; }

static void steps(int count) {
    while (count--)
        step();
}

int main(int argc, char **argv) {
    steps(100);
    if (!strcmp(argv[1], "serve")) {
        clearenv();
        if (chdir("/") || (!getuid() && setuid(65534)))
            return 1;
        for (; puts("ready"), fflush(stdout), getchar() != EOF;)
            steps(100);
    } else if (!strcmp(argv[1], "fork")) {
        if (!fork())
            steps(10), _exit(0);
        if (!fork())
            steps(1), exit(0);
        if (!fork())
            execlp("true", "true", NULL);
        while (wait(NULL) > 0)
            continue;
    } else if (!strcmp(argv[1], "leave")) {
        pthread_exit(NULL);
    }
    return 0;
}
