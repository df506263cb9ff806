/* A server with a forked worker that clears its environment, leaves its folder and stops being
 * root. `server serve` listens on a socket in the working folder, and `server WORD` asks it. */

#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef RATE
#define RATE 100
#endif
#ifndef TAIL
#define TAIL 50
#endif

static volatile long sink;

__attribute__((noinline)) static void answer(int client) {
    for (long i = 0; i < 100000; i++)
        sink += i % 3 ? i : 1;
    dprintf(client, "{\"ops_per_s\": %d, \"latency\": {\"p99_us\": %d}}\n", RATE, TAIL);
}

static void leave(int number) { _exit(0); }

int main(int count, char **words) {
    struct sockaddr_un address = {AF_UNIX, "socket"};
    int own = socket(AF_UNIX, SOCK_STREAM, 0);
    char text[200] = "";
    if (strcmp(words[1], "serve"))
        return connect(own, (void *)&address, sizeof address) || read(own, text, 199) <= 0 ||
               fputs(text, stdout) < 0;
    unlink(address.sun_path);
    if (bind(own, (void *)&address, sizeof address) || listen(own, 8))
        return 1;
    if (fork() == 0) {
        signal(SIGTERM, leave);
        if (clearenv() || chdir("/") || (!getuid() && (setgid(65534) || setuid(65534))))
            return 1;
        for (int client; (client = accept(own, NULL, NULL)) >= 0; close(client))
            answer(client);
    }
    return wait(NULL) < 0;
}
