/* traces SEED [MEGABYTES]: calls the allocator in random phases, and prints the peak in kilobytes.
 *
 * Each phase has its own sizes, lifetimes, way to ask, and thread. The calls depend on the seed
 * alone. The phases are named on stderr. Compile with -fno-builtin. */

#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ONE_OF(...) ((size_t[]){__VA_ARGS__}[below(sizeof(size_t[]){__VA_ARGS__} / sizeof(size_t))])

enum { PHASES = 8, MOST_HELD = 1 << 23 };
enum { MALLOC, CALLOC, REALLOC, ALIGNED };
static const char *const WAYS[] = {"malloc", "calloc", "realloc", "aligned"};

static struct held { unsigned char *start; size_t size; } held[MOST_HELD];
static size_t count, bytes, budget, sizes[256], way;
static uint64_t state;

static size_t below(size_t limit) {
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 32) * limit >> 32;
}

/* Each page of a block is touched, and both of its ends show an overlap or a lost copy. */
static struct held take(void) {
    size_t size = sizes[below(256)];
    unsigned char *start = NULL;
    if (way == REALLOC) {
        for (size_t part = size / 4 + 1; part < size; part *= 2)
            (start = realloc(start, part))[0] = size;
        assert((start = realloc(start, size))[0] == (unsigned char)size);
    } else if (way == CALLOC) {
        assert(!(start = calloc(size, 1))[0] && !start[size - 1]);
    } else if (way == ALIGNED) {
        assert(!posix_memalign((void **)&start, 64, size) && (uintptr_t)start % 64 == 0);
    } else {
        start = malloc(size);
    }
    for (size_t at = 0; at < size; at += 4096)
        start[at] = size;
    start[size - 1] = size;
    bytes += size + 16;
    return (struct held){start, size};
}

static void drop(struct held block) {
    assert(block.start[0] == (unsigned char)block.size);
    assert(block.start[block.size - 1] == (unsigned char)block.size);
    bytes -= block.size + 16;
    free(block.start);
}

static void fill_to(size_t limit) {
    while (bytes < limit && count < MOST_HELD)
        held[count++] = take();
}

/* Frees from `first` on: oldest first, newest first or shuffled. One in `spared` survives. */
static void thin_out(size_t first, size_t order, size_t spared) {
    for (size_t at = first; order == 2 && at < count; at++) {
        struct held *other = &held[at + below(count - at)], block = *other;
        *other = held[at], held[at] = block;
    }
    for (size_t step = first; step < count; step++) {
        struct held *block = &held[order == 1 ? count - 1 - step + first : step];
        if (!spared || below(spared))
            drop(*block), block->start = NULL;
    }
    size_t end = count;
    for (size_t at = count = first; at < end; at++)
        if (held[at].start)
            held[count++] = held[at];
}

static void refill(void) {
    size_t order = below(3), spared = ONE_OF(0, 2, 10, 100, 5000);
    fprintf(stderr, "refill (order %zu, 1 in %zu stays)\n", order, spared);
    thin_out(0, order, spared), fill_to(budget);
}

static void replace(void) {
    size_t is_random = below(2);
    fprintf(stderr, "replace %s\n", is_random ? "at random" : "in order");
    for (size_t step = 0, steps = count; step < steps && count; step++) {
        struct held *block = &held[is_random ? below(count) : step % count];
        drop(*block);
        *block = bytes < budget ? take() : held[--count];
        fill_to(budget);
    }
}

static void rounds(void) {
    size_t order = below(3), share = ONE_OF(2, 8, 64, 4096), reply = ONE_OF(0, 0, 5000, 9 << 20);
    fprintf(stderr, "rounds of 1/%zu (order %zu, then %zu bytes)\n", share, order, reply);
    thin_out(count / 2, 0, 0);
    for (size_t round = 0, first = count; round < 2 * share; round++) {
        fill_to(bytes + budget / share), thin_out(first, order, 0);
        if (reply)
            free(memset(malloc(reply), 1, 4096));
    }
}

static void temporaries(void) {
    fprintf(stderr, "temporaries\n");
    for (size_t step = 0; step < budget / 256; step++)
        drop(take());
}

static void *run_phase(void *is_first) {
    size_t kinds = ONE_OF(1, 1, 3, 256), least = ONE_OF(8, 8, 8, 64, 64, 256, 1024, 16384);
    size_t most = least * ONE_OF(2, 4, 16);
    for (size_t at = 0; at < 256; at++)
        sizes[at] = at < kinds ? least + below(most - least) : sizes[at - kinds];
    way = ONE_OF(MALLOC, MALLOC, MALLOC, MALLOC, CALLOC, REALLOC, ALIGNED);
    fprintf(stderr, "%zu sizes of %zu to %zu, %s: ", kinds, least, most, WAYS[way]);
    void (*steps[])(void) = {refill, refill, refill, replace, replace, rounds, rounds, temporaries};
    steps[is_first ? 0 : below(8)]();
    return NULL;
}

int main(int argc, char **argv) {
    state = strtoull(argv[1], NULL, 10) * 0x9e3779b97f4a7c15;
    budget = (size_t)(argc > 2 ? atoi(argv[2]) : 48) << 20;
    for (int phase = 0; phase < PHASES; phase++) {
        pthread_t thread;
        if (phase && !below(16)) {
            fprintf(stderr, "in a thread, ");
            assert(!pthread_create(&thread, NULL, run_phase, NULL) && !pthread_join(thread, NULL));
        } else {
            run_phase(phase ? NULL : &phase);
        }
    }
    thin_out(0, 0, 0);
    char line[256];
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmHWM:", 6))
            printf("%ld\n", atol(line + 6));
}
