/* Linked into a program to set up its allocator before any library's constructor allocates.
 * Define one of GLIBC, MIMALLOC and JEMALLOC, and define HUGE_PAGES as 0 or 1. With 1,
 * link with -Wl,--wrap=mmap,--wrap=mmap64. */

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE ((uintptr_t)2 << 20)

static void advise_huge_pages(void *start, void *end);

#if defined JEMALLOC
const char *malloc_conf = HUGE_PAGES ? "thp:always" : "";
static void set_up_allocator(void) {}
#ifdef NO_UNWINDER
/* Only jemalloc's heap profiler calls these. The real ones would need libgcc_s or a newer glibc. */
__attribute__((weak, visibility("hidden"))) int _Unwind_Backtrace(void) { return 0; }
__attribute__((weak, visibility("hidden"))) uintptr_t _Unwind_GetIP(void) { return 0; }
#endif

#elif defined MIMALLOC
#include <mimalloc.h>

/* mimalloc's own option would take the huge pages that the host has reserved for other programs. */
static void set_up_allocator(void) {
    size_t size = 1 << 30, alignment = 64 << 20;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (!HUGE_PAGES)
        return;
    char *start = mmap(0, size + alignment, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start == MAP_FAILED)
        return;
    start += -(uintptr_t)start % alignment;
    advise_huge_pages(start, start + size);
    mi_manage_os_memory(start, size, true, false, true, -1);
}

#elif defined GLIBC
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

static int is_address_space_free(void) {
    struct rlimit space, data;
    char mode = '2'; /* Strict overcommit. */
    int descriptor = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    int is_known = descriptor >= 0 && read(descriptor, &mode, 1) == 1;
    if (descriptor >= 0)
        close(descriptor);
    return is_known && mode != '2' && !getrlimit(RLIMIT_AS, &space) &&
           !getrlimit(RLIMIT_DATA, &data) && space.rlim_cur == RLIM_INFINITY &&
           data.rlim_cur == RLIM_INFINITY;
}

/* Only a variable can turn on glibc's own use of huge pages. So this makes the heap large at
 * once, which takes addresses and no memory, and asks for huge pages in all of it. */
static void set_up_allocator(void) {
    struct sysinfo machine;
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
    if (!HUGE_PAGES || sysinfo(&machine) || !is_address_space_free())
        return;
    uint64_t quarter = (uint64_t)machine.totalram * machine.mem_unit / 4;
    void *start = sbrk(0);
    mallopt(M_TRIM_THRESHOLD, INT32_MAX);
    mallopt(M_TOP_PAD, quarter < 2000 << 20 ? quarter : 2000 << 20);
    void *volatile block = malloc(1 << 16);
    free(block);
    mallopt(M_TOP_PAD, 2 << 20);
    advise_huge_pages(start, sbrk(0));
}
#endif

static void advise_huge_pages(void *start, void *end) {
    uintptr_t first = ((uintptr_t)start + HUGE_PAGE - 1) & -HUGE_PAGE;
    if (first + HUGE_PAGE <= (uintptr_t)end)
        madvise((void *)first, ((uintptr_t)end & -HUGE_PAGE) - first, MADV_HUGEPAGE);
}

#if HUGE_PAGES
/* Interpreters and databases map their arenas themselves, and no malloc sees that memory. */

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define MEMORY (MAP_PRIVATE | MAP_ANONYMOUS)
#define SMALLEST_ARENA ((size_t)64 << 10)

void *__real_mmap(void *, size_t, int, int, int, long);
void *__real_mmap64(void *, size_t, int, int, int, int64_t);

static size_t room_after(char *place) { return -(uintptr_t)place & (HUGE_PAGE - 1); }

static void unmap_rest(char *place) {
    if (room_after(place))
        munmap(place, room_after(place));
}

static char *new_huge_page(void) {
    char *wide = __real_mmap(0, 2 * HUGE_PAGE, READ_WRITE, MEMORY, -1, 0);
    if (wide == MAP_FAILED)
        return 0;
    char *page = wide + room_after(wide);
    unmap_rest(wide);
    munmap(page + HUGE_PAGE, wide + HUGE_PAGE - page);
    advise_huge_pages(page, page + HUGE_PAGE);
    return page;
}

/* Small arenas share a huge page. No part is given out twice, so the program may unmap, move or
 * protect its own. There is no lock for a fork or a signal to find held. */
static char *part_of_huge_page(size_t size) {
    static char *spare;
    char *part = __atomic_exchange_n(&spare, 0, __ATOMIC_ACQ_REL);
    size = (size + getpagesize() - 1) & -(size_t)getpagesize();
    if (room_after(part) < size) {
        unmap_rest(part);
        part = new_huge_page();
    }
    if (part)
        unmap_rest(__atomic_exchange_n(&spare, part + size, __ATOMIC_ACQ_REL));
    return part;
}

/* Null unless this asks for plain memory, anywhere, and there is some. */
static void *arena(void *address, size_t size, int protection, int flags) {
    if (address || size < SMALLEST_ARENA || protection != READ_WRITE || flags != MEMORY)
        return 0;
    if (size <= HUGE_PAGE / 2)
        return part_of_huge_page(size);
    char *block = __real_mmap(0, size, READ_WRITE, MEMORY, -1, 0);
    if (block == MAP_FAILED)
        return 0;
    /* Advice for a part would split the mapping, and mremap refuses one that is split. */
    madvise(block, size, MADV_HUGEPAGE);
    return block;
}

/* Weak, so that a program which wraps these itself keeps its own. */
__attribute__((weak, visibility("hidden"))) void *
__wrap_mmap(void *address, size_t size, int protection, int flags, int file, long offset) {
    void *found = arena(address, size, protection, flags);
    return found ? found : __real_mmap(address, size, protection, flags, file, offset);
}

__attribute__((weak, visibility("hidden"))) void *
__wrap_mmap64(void *address, size_t size, int protection, int flags, int file, int64_t offset) {
    void *found = arena(address, size, protection, flags);
    return found ? found : __real_mmap64(address, size, protection, flags, file, offset);
}
#endif

static void start(void) {
    extern char __bss_start[], _end[];
    set_up_allocator();
    if (HUGE_PAGES)
        advise_huge_pages(__bss_start, _end);
}

__attribute__((section(".preinit_array"), used)) static void (*run_first)(void) = start;
