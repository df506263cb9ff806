/* A program whose time is in malloc and in a library of its own. */

#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

double mix(long rounds);
const char *instruction_set(void);

static void *churn(void *rounds) {
    void *volatile blocks[512] = {0};
    for (long i = 0; i < (long)rounds; i++) {
        free(blocks[i * 7 % 512]);
        blocks[i * 7 % 512] = malloc(1100 + i % 997);
    }
    return NULL;
}

static int forks_beside_threads(void) {
    pthread_t thread;
    int status, failures = 0;
    pthread_create(&thread, NULL, churn, (void *)3000000);
    for (int round = 0; round < 30; round++) {
        if (fork() == 0) {
            alarm(10);
            _exit(churn((void *)1000) != NULL);
        }
        failures += wait(&status) < 0 || status != 0;
    }
    pthread_join(thread, NULL);
    return failures;
}

static void *late_block(void) {
    void *volatile block = NULL;
    for (int count = 0; count < 80000; count++)
        block = malloc(100);
    return block;
}

static void *arena(void) {
    return mmap(NULL, 1 << 18, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int asks_for_huge_pages(void *block) {
    char line[512];
    unsigned long start, end, is_inside = 0;
    for (FILE *maps = fopen("/proc/self/smaps", "r"); fgets(line, sizeof line, maps);) {
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
            is_inside = start <= (unsigned long)block && (unsigned long)block < end;
        if (is_inside && !strncmp(line, "VmFlags:", 8))
            return strstr(line, " hg") != NULL;
    }
    return -1;
}

int main(int count, char **words) {
    const char *what = count > 1 ? words[1] : "";
#ifdef __AVX2__
    const char *own_set = "v3";
#else
    const char *own_set = "baseline";
#endif
    if (!strcmp(what, "churn"))
        churn((void *)4000000);
    else if (!strcmp(what, "mix"))
        printf("%a\n", mix(count > 2 ? atol(words[2]) : 30000));
    else if (!strcmp(what, "fork"))
        return forks_beside_threads();
    else if (!strcmp(what, "huge"))
        printf("%d\n", asks_for_huge_pages(late_block()));
    else if (!strcmp(what, "faults"))
        for (int round = 0; round < 600; round++)
            munmap(memset(arena(), 1, 1 << 18), 1 << 18);
    else if (!strcmp(what, "costly-huge-pages") && asks_for_huge_pages(late_block()))
        puts("48");
    else if (!strcmp(what, "arena"))
        printf("%d\n", asks_for_huge_pages(arena()));
    else if (!strcmp(what, "sets"))
        printf("%s %s\n", own_set, instruction_set());
    else if (!strcmp(what, "width"))
        puts(*own_set == 'v' ? "1" : "2");
    else /* A cost that no load can change: 24 with glibc, 16 with slabs, and 8 with the others. */
        printf("%zu\n", malloc_usable_size(strdup("")));
    return 0;
}
