/* Linked into a program to serve its small blocks from slabs, which are pages of equal blocks.
 *
 * All else stays with the C library's malloc: larger blocks, aligned ones, and every request once
 * the process has started a thread, runs under a limit on its memory, or has been given another
 * allocator or settings for this one. So failures, untouched memory and threads cost what they do
 * in the plain build. Compile with -fno-builtin, or calloc would call itself. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>
#include <unistd.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define SLOW_PATH __attribute__((noinline))

enum {
    STEP = 16,
    LARGEST_BLOCK = 512,
    CLASSES = LARGEST_BLOCK / STEP,
    SLAB = 4096,
    CHUNK = 2 << 20, /* The heap grows by this much, which is a huge page on most machines. */
    SLABS_PER_CHUNK = CHUNK / SLAB,
    WORDS_PER_CHUNK = SLABS_PER_CHUNK / 64,
    MOST_CHUNKS = 8192,
    SMALL_HEAP_CHUNKS = 2,           /* These get no huge pages, and are never given back. */
    SPARE_SLABS = (8 << 20) / SLAB,  /* So much idle memory is always tolerated. */
};

/* A free block. As in glibc, its link is disguised and a mark shows a second free. */
struct block {
    uintptr_t link, mark;
};

/* Each chunk starts with one of these for each of its slabs. */
struct slab {
    struct block *free;
    struct slab *next, *previous; /* In the ring of its class, unless it is full. */
    uint32_t used, block_size;
};
enum { HEADER_SLABS = SLABS_PER_CHUNK * sizeof(struct slab) / SLAB };

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);
static void *(*next_malloc)(size_t) = __libc_malloc;
static void *(*next_calloc)(size_t, size_t) = __libc_calloc;
static void *(*next_realloc)(void *, size_t) = __libc_realloc;
static void (*next_free)(void *) = __libc_free;

static uintptr_t heap, heap_size;
static size_t largest_served; /* It is 0 while the slabs are not in use. */
static struct slab *rings[CLASSES]; /* Blocks come from the first slab of each ring. */
static size_t slabs_in_rings, idle_slabs, idle_after_release;
static uint64_t free_slabs[MOST_CHUNKS][WORDS_PER_CHUNK], chunks_with_room[MOST_CHUNKS / 64];
static uint16_t used_slabs[MOST_CHUNKS];
static char is_resident[MOST_CHUNKS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* For frees beside other threads. */

static int is_in_slab(void *block) { return (uintptr_t)block - heap < heap_size; }

static struct slab *slab_of(void *block) {
    return (struct slab *)((uintptr_t)block & -CHUNK) + (uintptr_t)block % CHUNK / SLAB;
}

static void set_link(struct block *block, void *next) {
    block->link = (uintptr_t)next ^ (uintptr_t)block >> 12;
}

static struct block *link_of(struct block *block) {
    return (struct block *)(block->link ^ (uintptr_t)block >> 12);
}

static struct slab **ring_of(struct slab *slab) { return &rings[slab->block_size / STEP - 1]; }

/* It joins at the end, so that more of its blocks come free before it is used again. */
static void join_ring(struct slab *slab) {
    struct slab **ring = ring_of(slab);
    slabs_in_rings++;
    if (!*ring)
        *ring = slab->previous = slab;
    slab->next = *ring;
    slab->previous = (*ring)->previous;
    slab->previous->next = slab->next->previous = slab;
}

static void leave_ring(struct slab *slab) {
    struct slab **ring = ring_of(slab);
    slabs_in_rings--;
    slab->previous->next = slab->next;
    slab->next->previous = slab->previous;
    if (*ring == slab)
        *ring = slab->next == slab ? NULL : slab->next;
    slab->next = NULL;
}

static void mark_free(size_t chunk, size_t index) {
    free_slabs[chunk][index / 64] |= 1ULL << index % 64;
    chunks_with_room[chunk / 64] |= 1ULL << chunk % 64;
}

static void retire(struct slab *slab) {
    size_t chunk = ((uintptr_t)slab - heap) / CHUNK;
    leave_ring(slab);
    mark_free(chunk, (uintptr_t)slab % CHUNK / sizeof *slab);
    used_slabs[chunk]--;
    idle_slabs++;
}

static void advise(uintptr_t start, uintptr_t end, int advice) {
    uintptr_t page = getpagesize(), first = (start + page - 1) & -page, last = end & -page;
    int saved_errno = errno;
    if (first < last)
        madvise((void *)first, last - first, advice);
    errno = saved_errno;
}

static void release_empty_chunks(void) {
    for (struct slab **ring = rings; ring < rings + CLASSES; ring++)
        if (*ring && !(*ring)->used)
            retire(*ring);
    for (size_t chunk = SMALL_HEAP_CHUNKS; chunk < heap_size / CHUNK; chunk++)
        if (is_resident[chunk] && !used_slabs[chunk]) {
            advise(heap + chunk * CHUNK, heap + (chunk + 1) * CHUNK, MADV_DONTNEED);
            is_resident[chunk] = 0;
            idle_slabs -= idle_slabs < SLABS_PER_CHUNK ? idle_slabs : SLABS_PER_CHUNK;
        }
    idle_after_release = idle_slabs;
}

static void release_idle_slabs(void) {
    for (size_t chunk = 0; chunk < heap_size / CHUNK; chunk++) {
        uintptr_t start = heap + chunk * CHUNK;
        if (!is_resident[chunk] || used_slabs[chunk] == SLABS_PER_CHUNK - HEADER_SLABS)
            continue;
        advise(start, start + CHUNK, MADV_NOHUGEPAGE); /* The kernel would fill the gaps again. */
        for (size_t first = 0, index = 0; index <= SLABS_PER_CHUNK; index++)
            if (index == SLABS_PER_CHUNK || !(free_slabs[chunk][index / 64] >> index % 64 & 1)) {
                advise(start + first * SLAB, start + index * SLAB, MADV_DONTNEED);
                first = index + 1;
            }
    }
    idle_slabs = idle_after_release = 0;
}

/* The C library would have reused idle slabs' memory for this request. So they go back to the
 * system as soon as such requests raise the peak of the process. */
SLOW_PATH static void make_room_for(size_t size) {
    static size_t requested;
    static long peak;
    struct rusage usage;
    int is_alone = __libc_single_threaded;
    if (!is_alone && pthread_mutex_trylock(&lock))
        return;
    if ((requested += size) >= CHUNK && !getrusage(RUSAGE_SELF, &usage)) {
        if (usage.ru_maxrss > peak || size >= SPARE_SLABS * SLAB)
            release_idle_slabs();
        peak = usage.ru_maxrss;
        requested = 0;
    }
    if (!is_alone)
        pthread_mutex_unlock(&lock);
}

static void before_passing_on(size_t size) {
    if (__atomic_load_n(&idle_slabs, __ATOMIC_RELAXED) > SPARE_SLABS)
        make_room_for(size);
}

static int is_limited(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) || limit.rlim_cur != RLIM_INFINITY;
}

static int add_chunk(void) {
    size_t chunk = heap_size / CHUNK;
    void *wanted = (void *)(heap + heap_size), *given = MAP_FAILED;
    /* Gaps in slabs serve one size alone. Where they abound, the C library does better. */
    if (slabs_in_rings > SPARE_SLABS && slabs_in_rings > heap_size / SLAB / 2)
        return 0;
    int saved_errno = errno;
    if (chunk < MOST_CHUNKS && !is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA))
        given = mmap(wanted, CHUNK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (given != wanted && given != MAP_FAILED)
        munmap(given, CHUNK);
    errno = saved_errno;
    if (given != wanted)
        return largest_served = 0;
    if (HUGE_PAGES && chunk >= SMALL_HEAP_CHUNKS)
        advise((uintptr_t)wanted, (uintptr_t)wanted + CHUNK, MADV_HUGEPAGE);
    heap_size += CHUNK;
    for (size_t index = HEADER_SLABS; index < SLABS_PER_CHUNK; index++)
        mark_free(chunk, index);
    return 1;
}

static long first_bit(const uint64_t *words, size_t count) {
    for (size_t word = 0; word < count; word++)
        if (words[word])
            return word * 64 + __builtin_ctzll(words[word]);
    return -1;
}

/* Takes the free slab at the lowest address, which lets the higher chunks come free. */
static int add_slab(size_t block_size) {
    long chunk;
    while ((chunk = first_bit(chunks_with_room, (heap_size / CHUNK + 63) / 64)) < 0)
        if (!add_chunk())
            return 0;
    long index = first_bit(free_slabs[chunk], WORDS_PER_CHUNK);
    free_slabs[chunk][index / 64] &= ~(1ULL << index % 64);
    if (++used_slabs[chunk] == SLABS_PER_CHUNK - HEADER_SLABS)
        chunks_with_room[chunk / 64] &= ~(1ULL << chunk % 64);
    is_resident[chunk] = 1;
    if (idle_slabs && --idle_slabs < idle_after_release)
        idle_after_release = idle_slabs;

    char *start = (char *)(heap + chunk * CHUNK + index * SLAB), *block = start;
    for (; block + 2 * block_size <= start + SLAB; block += block_size)
        set_link((struct block *)block, block + block_size);
    set_link((struct block *)block, NULL);
    struct slab *slab = slab_of(start);
    *slab = (struct slab){.free = (struct block *)start, .block_size = block_size};
    join_ring(slab);
    return 1;
}

static void *take_block(struct slab *slab) {
    struct block *block = slab->free;
    slab->free = link_of(block);
    slab->used++;
    block->mark = 0;
    return block;
}

SLOW_PATH static void *malloc_from_another_slab(size_t size) {
    size_t class = (size - 1) / STEP;
    if (rings[class])
        leave_ring(rings[class]);
    if (!rings[class] && !add_slab((class + 1) * STEP))
        return next_malloc(size);
    return take_block(rings[class]);
}

static int is_served(size_t size) { return size - 1 < largest_served && __libc_single_threaded; }

static inline void *small_malloc(size_t size) {
    struct slab *slab = rings[(size - 1) / STEP];
    return LIKELY(slab && slab->free) ? take_block(slab) : malloc_from_another_slab(size);
}

SLOW_PATH static void abort_if_free(struct slab *slab, struct block *block) {
    static const char message[] = "free(): double free detected\n";
    for (struct block *each = slab->free; each; each = link_of(each))
        if (each == block && write(STDERR_FILENO, message, sizeof message - 1))
            abort();
}

SLOW_PATH static void after_last_free(struct slab *slab) {
    if (slab != *ring_of(slab))
        retire(slab);
    if (idle_slabs > idle_after_release + SPARE_SLABS)
        release_empty_chunks();
}

static inline void give_block_back(struct block *block) {
    struct slab *slab = slab_of(block);
    if (!LIKELY(block->mark != ~(uintptr_t)block))
        abort_if_free(slab, block);
    block->mark = ~(uintptr_t)block;
    set_link(block, slab->free);
    slab->free = block;
    if (!--slab->used)
        after_last_free(slab);
    else if (!slab->next)
        join_ring(slab);
}

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void release_lock(void) { pthread_mutex_unlock(&lock); }

SLOW_PATH static void free_beside_threads(void *block) {
    take_lock();
    give_block_back(block);
    release_lock();
}

void *malloc(size_t size) {
    if (LIKELY(is_served(size)))
        return small_malloc(size);
    before_passing_on(size);
    return next_malloc(size);
}

void free(void *block) {
    if (!LIKELY(is_in_slab(block)))
        next_free(block);
    else if (LIKELY(__libc_single_threaded))
        give_block_back(block);
    else
        free_beside_threads(block);
}

void *calloc(size_t count, size_t each) {
    size_t size;
    if (!__builtin_mul_overflow(count, each, &size) && is_served(size)) {
        void *block = small_malloc(size);
        return block ? memset(block, 0, size) : NULL;
    }
    before_passing_on(size);
    return next_calloc(count, each);
}

void *realloc(void *block, size_t size) {
    if (!block)
        return malloc(size);
    if (!is_in_slab(block)) {
        before_passing_on(size);
        return next_realloc(block, size);
    }
    size_t room = slab_of(block)->block_size;
    if (size <= room && size + STEP > room)
        return block;
    void *moved = size ? malloc(size) : NULL; /* Like glibc's, it frees the block for size 0. */
    if (moved)
        memcpy(moved, block, size < room ? size : room);
    else if (size)
        return size < room ? block : NULL;
    free(block);
    return moved;
}

size_t malloc_usable_size(void *block) {
    static size_t (*next)(void *);
    if (is_in_slab(block))
        return slab_of(block)->block_size;
    if (!__atomic_load_n(&next, __ATOMIC_RELAXED))
        __atomic_store_n(&next, (size_t(*)(void *))dlsym(RTLD_NEXT, __func__), __ATOMIC_RELAXED);
    return next(block);
}

static void start(int count, char **arguments, char **environment) {
    next_free = (void (*)(void *))dlsym(RTLD_NEXT, "free");
    next_realloc = (void *(*)(void *, size_t))dlsym(RTLD_NEXT, "realloc");
    next_calloc = (void *(*)(size_t, size_t))dlsym(RTLD_NEXT, "calloc");
    next_malloc = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
    if (next_malloc != __libc_malloc)
        return;
    for (char **each = environment; *each; each++)
        if (!strncmp(*each, "MALLOC_", 7) || !strncmp(*each, "GLIBC_TUNABLES=", 15))
            return;
    /* Far below the shared libraries, where there is room to grow, and as random as they are. */
    heap = ((uintptr_t)next_malloc - (uintptr_t)next_malloc / 128) & -CHUNK;
    if (!pthread_atfork(take_lock, release_lock, release_lock))
        largest_served = LARGEST_BLOCK;
}

__attribute__((section(".preinit_array"), used)) static void (*run_first)(int, char **,
                                                                          char **) = start;
