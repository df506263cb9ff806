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

static long peak(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss >> 10;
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
    } else if (!strcmp(words[1], "small-then-large")) {
        fill(MANY, 150), free_all_but(MANY, 5000), fill(100000, 3000);
        result = peak();
    } else if (!strcmp(words[1], "survivors")) { /* Idle slabs go back, and their neighbours stay. */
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
    } else {
        result = malloc_usable_size(malloc(1));
    }
    printf("%ld\n", result);
}
