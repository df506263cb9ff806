/* Maps, grows, protects and unmaps memory from several threads, as a program's own allocator may. */

#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef ROUNDS
#define ROUNDS 150
#endif
enum { THREADS = 4, HELD = 8 };

static char *map(size_t size, int sharing) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
}

static int is_filled_with(char *block, size_t size, char mark) {
    return block[0] == mark && !memcmp(block, block + 1, size - 1);
}

static void *work(void *number) {
    unsigned seed = (unsigned long)number;
    char *blocks[HELD] = {0};
    size_t sizes[HELD];
    for (int round = 0; round < ROUNDS + HELD; round++) {
        int at = round % HELD;
        char mark = 1 + at + HELD * (long)number;
        if (blocks[at]) {
            assert(is_filled_with(blocks[at], sizes[at], mark));
            assert(!mprotect(blocks[at], sizes[at], PROT_NONE));
            assert(!munmap(blocks[at], sizes[at]));
        }
        if (round >= ROUNDS)
            continue;
        size_t size = 1 + rand_r(&seed) % (round % 5 ? 1200000 : 5000000);
        char *block = map(size, MAP_PRIVATE);
        assert(block != MAP_FAILED && (size_t)block % getpagesize() == 0);
        sizes[at] = round % 3 ? size : 2 * size;
        blocks[at] = mremap(block, size, sizes[at], MREMAP_MAYMOVE);
        assert(blocks[at] != MAP_FAILED && is_filled_with(blocks[at], sizes[at], 0));
        memset(blocks[at], mark, sizes[at]);
    }
    return NULL;
}

/* Under qemu, this file is the program's, where statm is the emulator's. */
static long mapped_megabytes(void) {
    unsigned long start, end, total = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2)
        total += end - start;
    fclose(maps);
    assert(total);
    return total >> 20;
}

int main(void) {
    pthread_t threads[THREADS];
    for (long each = 0; each < THREADS; each++)
        pthread_create(&threads[each], NULL, work, (void *)each);
    for (long each = 0; each < THREADS; each++)
        pthread_join(threads[each], NULL);

    long before = mapped_megabytes();
    work(0);
    assert(mapped_megabytes() <= before + 3);
    assert(map((size_t)-1, MAP_PRIVATE) == MAP_FAILED);

    char *shared = map(1 << 18, MAP_SHARED), *private = map(1 << 18, MAP_PRIVATE);
    if (fork() == 0) {
        *shared = *private = *map(1 << 18, MAP_PRIVATE) = 1;
        _exit(0);
    }
    wait(NULL);
    printf("%d %d %d\n", *shared, *private, *map(1 << 18, MAP_PRIVATE));
}
