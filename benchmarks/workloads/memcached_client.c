/* `memcached_client PORT PHASE`: batches of gets and sets on loopback. Prints the rate and the
 * 99th percentile of a batch's time as JSON. The phase "ping" only connects. */

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 3000, KEYS_IN_A_GET = 40, SETS = 10 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int ascending(const void *first, const void *second) {
    return (*(double *)first > *(double *)second) - (*(double *)first < *(double *)second);
}

int main(int count, char **words) {
    static char request[1 << 16], reply[1 << 18];
    static double seconds[BATCHES];
    if (count != 3)
        return 2;
    struct sockaddr_in server = {AF_INET, htons(atoi(words[1])), {htonl(INADDR_LOOPBACK)}};
    int connection = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    if (connect(connection, (struct sockaddr *)&server, sizeof server))
        return 1;
    if (!strcmp(words[2], "ping"))
        return 0;
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    int is_training = !strcmp(words[2], "train");
    int keys = is_training ? 4000 : 7000, longest = is_training ? 60 : 140;
    double started = now();
    for (int batch = 0; batch < BATCHES; batch++) {
        char *end = request;
        for (int set = 0; set < SETS; set++) {
            int size = 10 + rand() % longest;
            end += sprintf(end, "set %s:%d 0 0 %d noreply\r\n%0*d\r\n", words[2], rand() % keys,
                           size, size, batch);
        }
        end += sprintf(end, "get");
        for (int key = 0; key < KEYS_IN_A_GET; key++)
            end += sprintf(end, " %s:%d", words[2], rand() % keys);
        end += sprintf(end, "\r\n");
        double sent = now();
        if (write(connection, request, end - request) != end - request)
            return 1;
        for (ssize_t have = 0, more; have < 5 || memcmp(reply + have - 5, "END\r\n", 5); have += more)
            if ((more = read(connection, reply + have, sizeof reply - have)) <= 0)
                return 1;
        seconds[batch] = now() - sent;
    }
    double rate = BATCHES * (KEYS_IN_A_GET + SETS) / (now() - started);
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    printf("{\"ops_per_s\": %.0f, \"p99_us\": %.1f}\n", rate, seconds[BATCHES * 99 / 100] * 1e6);
    return 0;
}
