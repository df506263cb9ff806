/* Uses malloc in the ways that could tell the slab allocator from glibc's. Prints a number. */

#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HELD = 50000, MANY = 2000000 };
static struct { unsigned char *start; size_t size; } held[2][HELD];
static void *many[MANY];
static pthread_barrier_t all;

static long resident(void) {
    long size, pages;
    assert(fscanf(fopen("/proc/self/statm", "r"), "%ld %ld", &size, &pages) == 2);
    return pages * getpagesize() >> 20;
}

/* getrusage would count the peak of the test that started this program. */
static long peak(void) {
    char line[256];
    long kilobytes = 0;
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        sscanf(line, "VmHWM: %ld", &kilobytes);
    return kilobytes >> 10;
}

static long page_faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

/* Each block is filled with its number, so any overlap or lost copy shows. */
static void *shuffle(void *side) {
    unsigned seed = 1 + (long)side;
    for (int round = 0; round < 600000; round++) {
        int at = rand_r(&seed) % HELD, how = rand_r(&seed) % 5;
        size_t size = rand_r(&seed) % (rand_r(&seed) % 8 ? 530 : 3000), kept = 0;
        unsigned char *block = held[(long)side][at].start;
        if (how == 0) {
            kept = size < held[(long)side][at].size ? size : held[(long)side][at].size;
            block = realloc(block, size);
        } else {
            for (size_t i = 0; i < held[(long)side][at].size; i++)
                assert(block[i] == (unsigned char)at);
            errno = 77;
            free(block);
            assert(errno == 77);
            block = how == 1 ? calloc(size, 1) : how == 2 ? memalign(64, size) : malloc(size);
        }
        for (size_t i = 0; i < (how == 1 ? size : kept); i++)
            assert(block[i] == (how == 1 ? 0 : (unsigned char)at));
        assert((uintptr_t)block % 16 == 0 && malloc_usable_size(block) >= size);
        if (block)
            memset(block, at, malloc_usable_size(block));
        held[(long)side][at].start = block;
        held[(long)side][at].size = size;
    }
    return NULL;
}

static void *serve(void *unused) {
    for (size_t size = 16; size < 4096; size *= 2)
        *(volatile char *)malloc(size) = 1;
    pthread_barrier_wait(&all);
    return unused;
}

static void fill(int count, size_t size) {
    for (int i = 0; i < count; i++)
        many[i] = memset(malloc(size), 1, size);
}

static void free_all_but(int count, int every) {
    for (int i = 0; i < count; i++)
        if (!every || i % every)
            free(many[i]);
}

int main(int count, char **words) {
    pthread_t threads[200];
    long result = 0;
    if (!strcmp(words[1], "contents")) {
        shuffle((void *)0), shuffle((void *)1);
        fill(MANY, 40), free_all_but(MANY, 30), fill(100000, 700); /* Slabs are dissolved. */
        shuffle((void *)0);
        pthread_create(threads, NULL, shuffle, (void *)1);
        if (fork() == 0)
            alarm(60), _exit(shuffle((void *)0) != NULL);
        shuffle((void *)0);
        int status;
        result = pthread_join(threads[0], NULL) || wait(&status) < 0 || status;
        volatile size_t huge = SIZE_MAX / 2;
        assert(!calloc(huge, 4) && !malloc(huge) && !realloc(malloc(8), huge) && errno == ENOMEM);
    } else if (!strcmp(words[1], "idle")) {
        fill(MANY, 150), free_all_but(MANY, 0);
        result = resident();
    } else if (!strcmp(words[1], "idle-after-many-sizes")) {
        for (int i = 0; i < MANY / 2; i++)
            many[i] = memset(malloc(1 + i * 7 % 300), 1, 1);
        many[MANY / 2] = malloc(200), free_all_but(MANY / 2 + 1, 0);
        result = resident();
    } else if (!strcmp(words[1], "records-then-large")) { /* A record has blocks of six sizes. */
        for (int i = 0; i < MANY; i++)
            many[i] = memset(malloc(24 + i % 6 * 16), 1, 24);
        for (int i = 0; i < MANY; i++)
            if (i / 6 % 1000)
                free(many[i]);
        fill(500, 200000);
        result = peak();
    } else if (!strcmp(words[1], "small-then-large")) {
        fill(MANY, 150), free_all_but(MANY, 5000), fill(100000, 3000);
        result = peak();
    } else if (!strcmp(words[1], "large-then-small")) { /* No gap is as large as a page. */
        fill(100000, 1500);
        for (int i = 0; i < 100000; i += 2)
            free(many[i]);
        fill(700000, 72);
        result = peak();
    } else if (!strcmp(words[1], "small-then-aligned")) {
        fill(MANY, 50), free_all_but(MANY, 200);
        for (int i = 0; i < 100000; i++)
            memset(aligned_alloc(64, 1024), 1, 1024);
        result = peak();
    } else if (!strcmp(words[1], "late-thread")) {
        fill(500000, 200);
        pthread_barrier_init(&all, NULL, 2);
        pthread_create(threads, NULL, serve, NULL);
        for (int i = 0, at; i < 1000000; i++)
            free(many[at = random() % 500000]), many[at] = memset(malloc(200), 1, 200);
        result = peak();
    } else if (!strcmp(words[1], "rounds")) { /* The record keeps glibc's heap from shrinking. */
        for (int round = 0; round < 100; round++) {
            fill(atoi(words[2]), atoi(words[3]));
            void *record = malloc(200);
            free_all_but(atoi(words[2]), 0), free(record);
        }
        result = page_faults();
    } else if (!strcmp(words[1], "rounds-then-huge")) {
        for (int round = 0; round < 5; round++)
            fill(100000, 400), free_all_but(100000, 0);
        fill(1, 50 << 20);
        result = peak();
    } else if (!strcmp(words[1], "rounds-then-idle")) {
        fill(MANY / 2, 200);
        memcpy(many + MANY / 2, many, sizeof many / 2);
        for (int round = 0; round < 5; round++)
            fill(100, 10000), free_all_but(100, 0);
        memcpy(many, many + MANY / 2, sizeof many / 2), free_all_but(MANY / 2, 0);
        result = resident();
    } else if (!strcmp(words[1], "foreign-break")) { /* The heap has a hole, and then a wall. */
        fill(50000, 150), memset(sbrk(5000), 1, 5000), shuffle((void *)0);
        mmap((char *)sbrk(0) + 8192, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int round = 0; round < 4; round++)
            fill(200000, 150), free_all_but(200000, 0);
        shuffle((void *)0);
    } else if (!strcmp(words[1], "survivors")) { /* Empty slabs go, and their neighbours stay. */
        fill(100000, 150), free_all_but(100000, 500);
        *(volatile char *)malloc(16 << 20) = 1;
        for (int i = 0; i < 100000; i += 500)
            assert(((char *)many[i])[0] == 1 && ((char *)many[i])[149] == 1);
        result = getpagesize();
    } else if (!strcmp(words[1], "size-after-size")) {
        for (int size = 144; size <= 512; size += 16)
            fill((40 << 20) / size, size), free_all_but((40 << 20) / size, 2 * 4096 / size);
        result = peak();
    } else if (!strcmp(words[1], "untouched")) {
        fill(200000, 100);
        *(volatile char *)calloc(1024, 1 << 20) = 1;
        for (int i = 0; i < 4000; i++)
            *(volatile char *)malloc(100000) = 1;
        result = resident();
    } else if (!strcmp(words[1], "threads")) {
        pthread_barrier_init(&all, NULL, 200);
        for (int i = 0; i < 200; i++)
            pthread_create(&threads[i], NULL, serve, NULL);
        for (int i = 0; i < 200; i++)
            pthread_join(threads[i], NULL);
        result = peak();
    } else if (!strcmp(words[1], "limit")) {
        fill(1000, 150);
        setrlimit(RLIMIT_AS, &(struct rlimit){500 << 20, 500 << 20});
        fill(MANY, 150), free_all_but(MANY, 0);
        pthread_barrier_init(&all, NULL, 1);
        result = pthread_create(threads, NULL, serve, NULL) || !(many[0] = malloc(300 << 20));
    } else if (!strcmp(words[1], "twice")) {
        fill(9, 40), free(many[3]), free(many[4]), free(many[3]);
    } else if (!strcmp(words[1], "twice-when-empty")) {
        fill(5000, 200), free_all_but(4900, 0), free(many[2000]);
    } else if (!strcmp(words[1], "middle")) {
        fill(9, 200), free((char *)many[3] + 32);
    } else if (!strcmp(words[1], "middle-resized")) {
        fill(9, 200), many[0] = realloc((char *)many[3] + 32, 300);
    } else if (!strcmp(words[1], "middle-of-reused")) { /* A smaller block once started there. */
        fill(5000, 40), free_all_but(5000, 0);
        char *former = many[3000], *block;
        while (block = malloc(1000), former <= block || former >= block + 960)
            assert(++result < 5000);
        free(former);
    } else {
        result = malloc_usable_size(malloc(1));
    }
    printf("%ld\n", result);
}
