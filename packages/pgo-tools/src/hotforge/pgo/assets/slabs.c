/* Linked into a program to serve its small blocks from slabs, which are rows of equal blocks.
 *
 * There is one heap, and it is glibc's: a slab is a block of it, and is freed when it is empty.
 * Blocks in a slab are spaced as glibc spaces them, so a slab can also be dissolved: its blocks get
 * glibc's headers, and its gaps are freed. That happens when the heap grows in spite of many gaps,
 * and to every slab when a thread starts.
 *
 * glibc serves larger and aligned blocks, and every request once there are threads or if it has
 * been given settings. Compile with -fno-builtin, or calloc would call itself. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define SLOW_PATH __attribute__((noinline))
#define WEAK __attribute__((weak))
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif
#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif

/* These describe glibc. A block's size includes its header, which is the word before it. */
enum {
    HEADER = 8,
    FOLLOWS_USED = 1, /* A flag in the header. */
    STEP = 16,
    SMALLEST = 32,
    LARGEST_TINY = 128,   /* Freeing only such blocks never shrinks the heap. */
    LARGEST_SMALL = 1040, /* Of each size up to this, the first blocks to be freed are kept. */
    PIECE = 120 << 10,    /* Such a block still comes from the heap, and not from mmap. */
};
enum {
    CLASSES = LARGEST_SMALL / STEP,
    SLAB = 32 << 10,
    MEGABYTE = 1 << 20,
    HUGE_PAGE = 2 * MEGABYTE,
    SLACK = 4 * MEGABYTE,
    MOST_STOPPED = 64 * MEGABYTE, /* glibc's own threshold for shrinking rises to the same. */
};

/* A free block. As in glibc, its link is disguised and a mark shows a second free. */
struct block {
    uintptr_t link, mark;
};

struct ring {
    struct ring *next, *previous;
};

/* Its blocks follow it. The header of each is the slab's address inverted, which no size can be. */
struct slab {
    struct ring with_room; /* `next` is null while the slab is full. */
    struct block *free;
    uint16_t used, capacity, block_size, class;
    struct ring all;
};
enum { FIRST_BLOCK = sizeof(struct slab) + STEP };

extern char *__curbrk; /* The heap's end. */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);
static void *(*next_malloc)(size_t) = __libc_malloc;
static void *(*next_calloc)(size_t, size_t) = __libc_calloc;
static void *(*next_realloc)(void *, size_t) = __libc_realloc;
static void (*next_free)(void *) = __libc_free;
static void *(*next_memalign)(size_t, size_t), *(*next_aligned_alloc)(size_t, size_t);
static int (*next_posix_memalign)(void **, size_t, size_t);
static size_t (*next_usable_size)(void *);

static size_t served_below;          /* It is 0 while the slabs are not in use. */
static struct ring *rings[CLASSES];  /* Blocks come from the first slab of each ring. */
static struct slab *spares[CLASSES]; /* The first slab to become empty stays in its ring. */
static struct ring *all_slabs, *idle_slabs;
static void *last_stray;             /* The last small block to be freed that was in no slab. */
static char *reserve;                /* A block in a huge page, from which slabs are cut. */
static size_t growth;                /* What slabs have added to the heap since it could shrink. */
static char *stopper;                /* A block that keeps the heap's end from falling... */
static size_t stopped;               /* ...by so much. */
static size_t given_back;            /* What slabs have freed and not taken again. */
static int is_emptying;              /* Whether a slab of larger blocks went since one was added. */
static char *heap, *highest_end;
static char *known_end; /* While the heap ends here, `look_at_heap` has nothing to do. */

static size_t *header(void *block) { return (size_t *)block - 1; }
static size_t size_of(void *block) { return *header(block) & -HEADER; }
static char *after(void *block) { return (char *)block + size_of(block); }
static int is_last(void *block) { return after(after(block)) == __curbrk + STEP; }
static size_t heap_size(void) { return __curbrk - heap; }
static int is_in_heap(char *block) { return block > heap && block < __curbrk; }

static void resize(void *block, size_t size) {
    *header(block) = size | (*header(block) & FOLLOWS_USED);
}

static void set_link(struct block *block, void *next) {
    block->link = (uintptr_t)next ^ (uintptr_t)block >> 12;
}

static struct block *link_of(struct block *block) {
    return (struct block *)(block->link ^ (uintptr_t)block >> 12);
}

/* It joins at the end, so that more of a slab's blocks come free before it is used again. */
static void join(struct ring **ring, struct ring *member) {
    if (!*ring)
        *ring = member->previous = member;
    member->next = *ring;
    member->previous = (*ring)->previous;
    member->previous->next = member->next->previous = member;
}

static void leave(struct ring **ring, struct ring *member) {
    member->previous->next = member->next;
    member->next->previous = member->previous;
    if (*ring == member)
        *ring = member->next == member ? NULL : member->next;
    member->next = NULL;
}

/* Giving memory back to glibc. */

static void forget(struct slab *slab) {
    if (slab->with_room.next)
        leave(&rings[slab->class], &slab->with_room);
    if (spares[slab->class] == slab)
        spares[slab->class] = NULL;
    leave(&all_slabs, &slab->all);
    given_back += size_of(slab) - slab->used * slab->block_size;
}

static void free_stopper_if_gap_is(size_t over, size_t under) {
    if (stopper && !(*header(stopper) & FOLLOWS_USED))
        if (header(stopper)[-1] > over && header(stopper)[-1] < under)
            __libc_free(stopper), stopper = NULL;
}

SLOW_PATH static void free_below_stopper(void *block) {
    __libc_free(block);
    free_stopper_if_gap_is(stopped + SLACK, SIZE_MAX);
}

static inline void free_in_heap(void *block) {
    if (!LIKELY(__curbrk <= highest_end))
        highest_end = __curbrk, known_end = NULL;
    (stopper ? free_below_stopper : __libc_free)(block);
}

static void free_reserve(void) {
    free_in_heap(reserve);
    reserve = NULL;
    growth = 0;
}

SLOW_PATH static void free_idle_slabs(void) {
    for (struct ring *slab; (slab = idle_slabs); free_in_heap(slab)) {
        leave(&idle_slabs, slab);
        if (after(slab) == reserve || is_last(slab))
            free_reserve();
    }
}

/* It works from the end, since glibc reads the headers behind a block that it frees. */
static void dissolve(struct slab *slab) {
    size_t size = slab->block_size;
    char *first = (char *)slab + FIRST_BLOCK, *end = after(slab);
    forget(slab);
    for (char *line = first; line < end; line += 64)
        __builtin_prefetch(line);
    for (struct block *each = slab->free; each; each = link_of(each))
        *header(each) = 0;
    for (char *block = first + (slab->capacity - 1) * size; block >= first; block -= size)
        if (*header(block)) {
            char *gap = (size_t)(end - block) < size + SMALLEST ? end : block + size;
            *header(block) = (gap - block) | FOLLOWS_USED;
            if (gap < end)
                *header(gap) = (end - gap) | FOLLOWS_USED, __libc_free(gap);
            end = block;
        }
    resize(slab, end - (char *)slab);
    __libc_free(slab);
}

/* The bytes of the gaps in all slabs. */
static size_t visit_gaps(int should_dissolve) {
    size_t total = 0;
    for (struct ring **ring = rings; ring < rings + CLASSES; ring++)
        for (struct ring *each = *ring, *last = each ? each->previous : NULL; each;) {
            struct slab *slab = (struct slab *)each;
            size_t gaps = (slab->capacity - slab->used) * slab->block_size;
            each = each == last ? NULL : each->next;
            total += gaps;
            if (should_dissolve && gaps > size_of(slab) / 16)
                dissolve(slab);
        }
    return total;
}

/* In the plain build, a small block at the heap's end often saves it from shrinking and growing
 * again and again. That block is in a slab here, so a stopper takes its place. */
static void regrow_if_shrinking_often(void) {
    static struct timespec last;
    time_t before = last.tv_sec;
    size_t lost = highest_end - __curbrk;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &last);
    if (!before || last.tv_sec > before + 1 || lost > MOST_STOPPED)
        return;
    stopped = lost + (stopper ? stopped : 0);
    stopped = stopped < MOST_STOPPED ? stopped : MOST_STOPPED;
    void **pieces = (void **)stopper;
    if (pieces)
        *pieces = NULL;
    for (stopper = NULL; __curbrk < highest_end && (!stopper || is_in_heap(stopper));) {
        if (stopper)
            *(void **)stopper = pieces, pieces = (void **)stopper;
        if (!(stopper = __libc_malloc(PIECE)))
            break;
    }
    for (void **piece; (piece = pieces); __libc_free(piece))
        pieces = *piece;
}

/* A gap in a slab serves one size alone, so the heap may not grow far while there are many. */
static void dissolve_if_growing(size_t request) {
    static size_t next_look;
    size_t size = heap_size(), later = size + size / 32 + MEGABYTE;
    if (request >= PIECE) /* It may be mapped, which does not show in the heap's size. */
        next_look -= request < next_look ? request : next_look;
    if (size > next_look && visit_gaps(0) > SLACK / 2 + size / 16)
        visit_gaps(1), free_reserve();
    if (size > next_look || later < next_look)
        next_look = later;
}

/* `open` and `read` may be the program's own. */
static void read_file(const char *path, char *text, size_t size) {
    long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file >= 0)
        syscall(SYS_read, file, text, size - 1), syscall(SYS_close, file);
}

/* In kB. getrusage would give the peak of the process that started this one, if that is higher. */
static long peak_so_far(void) {
    static char status[2048];
    read_file("/proc/self/status", status, sizeof status);
    char *line = strstr(status, "VmHWM:");
    long size = 0; /* strtol would need a newer glibc's symbol under _GNU_SOURCE. */
    for (; line && *line && *line != 'k'; line++)
        size = *line >= '0' && *line <= '9' ? size * 10 + *line - '0' : size;
    return size;
}

/* Survivors of several sizes lie apart, where glibc would have them side by side. So the gaps
 * between them are shorter. Their pages go back to the system if the peak still rises. */
static void trim_if_peak_rises(size_t request) {
    static size_t requested;
    static long peak;
    if (given_back < SLACK + heap_size() / 16) {
        peak = 0;
    } else if ((requested += request + PIECE) > HUGE_PAGE) {
        long now = peak_so_far();
        requested = 0;
        peak = peak ? peak : now;
        if (now > peak + MEGABYTE / 1024) {
            char *first = (char *)(((uintptr_t)heap + HUGE_PAGE) & -HUGE_PAGE);
            madvise(first, __curbrk - first, MADV_NOHUGEPAGE); /* Or the kernel fills them again. */
            malloc_trim(0);
            given_back = 0;
        }
    }
}

static void dissolve_all(void) {
    while (all_slabs)
        dissolve((struct slab *)((char *)all_slabs - offsetof(struct slab, all)));
    free_idle_slabs();
    free_reserve();
    __libc_free(stopper);
    served_below = 0;
}

/* Whether the slabs are still in use. pthread_create calls calloc before its thread runs. */
static int has_slabs(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!__libc_single_threaded && served_below)
        pthread_once(&once, dissolve_all);
    return served_below != 0;
}

SLOW_PATH static void look_at_heap(size_t request) {
    int saved_errno = errno;
    if (has_slabs()) {
        free_idle_slabs();
        if (__curbrk < highest_end)
            regrow_if_shrinking_often();
        free_stopper_if_gap_is(SLACK, request); /* The block would be mapped beside the gap. */
        dissolve_if_growing(request);
        trim_if_peak_rises(request);
        known_end = highest_end = __curbrk;
    }
    errno = saved_errno;
}

/* Comes before glibc is asked for memory. */
static inline void make_way(size_t request) {
    if (served_below && !LIKELY(__libc_single_threaded && __curbrk == known_end && request < PIECE))
        look_at_heap(request);
}

/* Taking memory from glibc. */

/* MADV_COLLAPSE ignores the system's choice. */
static int may_have_huge_pages(void) {
    static char modes[64];
    if (!*modes) {
        strcpy(modes, "[never]");
        read_file("/sys/kernel/mm/transparent_hugepage/enabled", modes, sizeof modes);
    }
    return !strstr(modes, "[never]");
}

/* Lengthens the heap's last block. realloc would leave a scrap behind it, which glibc keeps. */
static int extend(char *block, size_t size) {
    char *piece = __libc_malloc(size - HEADER);
    if (piece != after(block))
        return __libc_free(piece), 0;
    return resize(block, size_of(block) + size_of(piece)), 1;
}

/* Adds to the heap's last block until it covers a huge page, or all but the start of one. */
static void start_reserve(char *block) {
    char *page = (char *)(((uintptr_t)block + HUGE_PAGE / 8 * 7) & -HUGE_PAGE);
    for (reserve = block; after(block) < page + HUGE_PAGE + STEP;)
        if (!extend(block, PIECE))
            return;
    if (heap_size() / MEGABYTE < 16384) /* It splits a mapping, and their number is limited. */
        madvise(page, HUGE_PAGE, MADV_HUGEPAGE);
    madvise(page, HUGE_PAGE, MADV_COLLAPSE);
}

static void *cut_from_reserve(void) {
    char *slab = reserve;
    size_t size = size_of(slab);
    reserve = size < 2 * SLAB ? NULL : slab + SLAB;
    if (reserve)
        resize(slab, SLAB), *header(reserve) = (size - SLAB) | FOLLOWS_USED;
    return slab;
}

static int is_worth_a_slab(size_t room, size_t size) { return room >= 2048 + 12 * size; }

/* Widens a block of glibc's into the free memory behind it, if that is worth a slab. */
static void *widened(char *block) {
    if (block == last_stray || !is_in_heap(block))
        return NULL;
    size_t room = size_of(block) + size_of(after(block));
    size_t usual = heap_size() < 2 * MEGABYTE ? SLAB / 8 : SLAB;
    if (!is_last(block)) {
        if (!is_worth_a_slab(room, size_of(block)) || block + room > __curbrk ||
            *header(block + room) & FOLLOWS_USED)
            return NULL;
        return __libc_realloc(block, (room < 2 * SLAB ? room : usual) - HEADER);
    }
    int saved_errno = errno;
    if (!extend(block, usual))
        block = NULL;
    else if (HUGE_PAGES && (growth += usual) > HUGE_PAGE && may_have_huge_pages())
        start_reserve(block), block = cut_from_reserve();
    errno = saved_errno;
    return block;
}

static size_t class_of(size_t request) { return (request + HEADER - 1) / STEP; }
static size_t size_in(size_t class) { return class ? (class + 1) * STEP : SMALLEST; }
static size_t room_in(size_t class) { return class ? class * STEP + HEADER : sizeof(struct block); }

static void add_slab(struct slab *slab, size_t class) {
    size_t size = size_in(class), count = (size_of(slab) - FIRST_BLOCK) / size;
    char *block = (char *)slab + FIRST_BLOCK;
    *slab = (struct slab){
        .free = (void *)block, .capacity = count, .block_size = size, .class = class};
    for (; count--; block += size) {
        *header(block) = ~(uintptr_t)slab;
        set_link((struct block *)block, count ? block + size : NULL);
    }
    join(&rings[class], &slab->with_room);
    join(&all_slabs, &slab->all);
    given_back -= given_back < size_of(slab) ? given_back : size_of(slab);
    is_emptying = 0;
}

/* Blocks. */

static void *take_block(struct slab *slab) {
    struct block *block = slab->free;
    slab->free = link_of(block);
    slab->used++;
    block->mark = 0;
    return block;
}

/* glibc chooses the place of a new slab. Where that is a small gap, it serves the request. */
SLOW_PATH static void *malloc_from_another_slab(size_t request) {
    size_t class = class_of(request);
    if (rings[class])
        leave(&rings[class], rings[class]);
    if (!rings[class]) {
        void *slab = idle_slabs, *block;
        if (slab && is_worth_a_slab(size_of(slab), size_in(class)))
            leave(&idle_slabs, slab);
        else if (make_way(request), reserve)
            slab = cut_from_reserve();
        else if (!(slab = widened(block = __libc_malloc(request))))
            return block;
        add_slab(slab, class);
    }
    return take_block((struct slab *)rings[class]);
}

static int is_served(size_t request) {
    return LIKELY(request < served_below) && LIKELY(__libc_single_threaded);
}

static inline void *small_malloc(size_t request) {
    struct slab *slab = (struct slab *)rings[class_of(request)];
    return LIKELY(slab && slab->free) ? take_block(slab) : malloc_from_another_slab(request);
}

/* A pointer into the middle of a block has no slab, so it is glibc that refuses it. */
static inline struct slab *slab_of(void *block) {
    if (!is_served(0) || !LIKELY(block))
        return NULL;
    uintptr_t slab = ~*header(block);
    return LIKELY((uintptr_t)block - slab < 2 * SLAB + SMALLEST) ? (struct slab *)slab : NULL;
}

SLOW_PATH static void abort_unless_used(struct slab *slab, struct block *block) {
    static const char message[] = "free(): double free or invalid pointer\n";
    struct block *each = slab->all.next ? slab->free : block;
    while (each && each != block)
        each = link_of(each);
    if (each || ((char *)block - (char *)slab - FIRST_BLOCK) % slab->block_size)
        (void)!write(STDERR_FILENO, message, sizeof message - 1), abort();
}

/* What glibc would keep is kept here too, or the heap would shrink and grow where the plain
 * build's does not: the first memory to come free, and tiny blocks until a larger one is freed. */
SLOW_PATH static void after_last_free(struct slab *slab) {
    struct slab **spare = &spares[slab->class];
    if (*spare == slab || !*spare || (*spare)->used) {
        *spare = slab;
        return;
    }
    forget(slab);
    join(&idle_slabs, &slab->with_room);
    known_end = NULL;
    if ((is_emptying |= slab->block_size > LARGEST_TINY))
        free_idle_slabs();
}

static inline void give_back(struct slab *slab, struct block *block) {
    block->mark = ~(uintptr_t)block;
    set_link(block, slab->free);
    slab->free = block;
    if (!LIKELY(--slab->used))
        after_last_free(slab);
    else if (!LIKELY(slab->with_room.next))
        join(&rings[slab->class], &slab->with_room);
}

SLOW_PATH static void free_slowly(struct slab *slab, struct block *block) {
    if (slab) {
        abort_unless_used(slab, block);
        give_back(slab, block);
    } else if (has_slabs()) {
        if (size_of(block) > LARGEST_TINY)
            free_idle_slabs();
        free_in_heap(block);
    } else {
        next_free(block);
    }
}

void *malloc(size_t request) {
    if (LIKELY(is_served(request)))
        return small_malloc(request);
    return make_way(request), next_malloc(request);
}

void free(void *block) {
    struct slab *slab = slab_of(block);
    if (LIKELY(slab && ((struct block *)block)->mark != ~(uintptr_t)block)) {
        give_back(slab, block);
    } else if (!served_below || !block) {
        next_free(block);
    } else if (slab || idle_slabs || !__libc_single_threaded) {
        free_slowly(slab, block);
    } else {
        if (size_of(block) <= LARGEST_SMALL)
            last_stray = block;
        free_in_heap(block);
    }
}

void *calloc(size_t count, size_t each) {
    size_t request;
    if (__builtin_mul_overflow(count, each, &request) || !is_served(request))
        return make_way(request), next_calloc(count, each);
    void *block = small_malloc(request);
    return block ? memset(block, 0, request) : NULL;
}

void *realloc(void *block, size_t request) {
    if (!block && is_served(request))
        return small_malloc(request);
    struct slab *slab = slab_of(block);
    if (!slab)
        return make_way(request), next_realloc(block, request);
    size_t room = room_in(slab->class);
    if (request && request <= room && request + request / 8 + STEP > room)
        return block;
    /* glibc would often grow it in place, so a small step gets room for the next ones. */
    size_t extra = request > room && request < room + room / 4 ? request / 8 : 0;
    void *moved = request ? malloc(request + extra) : NULL; /* As in glibc, 0 frees the block. */
    if (moved)
        memcpy(moved, block, request < room ? request : room);
    else if (request)
        return request < room ? block : NULL;
    free(block);
    return moved;
}

/* Finds the definitions that the plain build would call. Those of glibc's heap checker have no
 * default version, so dlsym passes over them. */
SLOW_PATH static void find_next(void) {
    void *versioned = dlvsym(RTLD_NEXT, "malloc", FIRST_VERSION);
    int is_checked = versioned && versioned != __libc_malloc;
    is_checked &= dlsym(RTLD_NEXT, "malloc") == __libc_malloc;
#define NEXT(name) (is_checked ? dlvsym(RTLD_NEXT, name, FIRST_VERSION) : dlsym(RTLD_NEXT, name))
    next_free = NEXT("free");
    next_realloc = NEXT("realloc");
    next_calloc = NEXT("calloc");
    next_malloc = NEXT("malloc");
    next_memalign = NEXT("memalign");
    next_aligned_alloc = NEXT(is_checked ? "memalign" : "aligned_alloc");
    next_posix_memalign = NEXT("posix_memalign");
    next_usable_size = NEXT("malloc_usable_size");
}

static void prepare(void *next, size_t request) {
    if (!next)
        find_next();
    make_way(request);
}

/* These three are weak, since a portable program may bring its own. */
WEAK void *memalign(size_t alignment, size_t request) {
    return prepare(next_memalign, request), next_memalign(alignment, request);
}

WEAK void *aligned_alloc(size_t alignment, size_t request) {
    return prepare(next_aligned_alloc, request), next_aligned_alloc(alignment, request);
}

WEAK int posix_memalign(void **block, size_t alignment, size_t request) {
    return prepare(next_posix_memalign, request), next_posix_memalign(block, alignment, request);
}

size_t malloc_usable_size(void *block) {
    struct slab *slab = slab_of(block);
    return slab ? room_in(slab->class) : (prepare(next_usable_size, 0), next_usable_size(block));
}

/* Whether this glibc lays its heap out as the constants above say. */
static int is_heap_as_described(void) {
    char *block = __libc_malloc(2 * LARGEST_SMALL + 1);
    int is_so = sizeof(size_t) == HEADER && is_in_heap(block) &&
                *header(block) == ((2 * LARGEST_SMALL + STEP) | FOLLOWS_USED) &&
                next_usable_size(block) == size_of(block) - HEADER && is_last(block);
    __libc_free(block);
    return is_so;
}

static void start(int count, char **arguments, char **environment) {
    find_next();
    if (next_malloc != __libc_malloc || next_free != __libc_free ||
        next_calloc != __libc_calloc || next_realloc != __libc_realloc)
        return;
    for (char **each = environment; *each; each++)
        if (!strncmp(*each, "MALLOC_", 7) || !strncmp(*each, "GLIBC_TUNABLES=", 15))
            return;
    heap = sbrk(0);
    if (is_heap_as_described())
        served_below = LARGEST_SMALL - HEADER + 1;
}

__attribute__((section(".preinit_array"), used)) static void (*run_first)(int, char **,
                                                                          char **) = start;
