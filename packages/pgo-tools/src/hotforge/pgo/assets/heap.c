/* Linked into a program to set up its allocator before any library's constructor allocates.
 * Define one of GLIBC, MIMALLOC and JEMALLOC, and define HUGE_PAGES as 0 or 1. */

#include <stdint.h>
#include <sys/mman.h>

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
static void set_up_allocator(void) { mi_option_set_default(mi_option_large_os_pages, HUGE_PAGES); }

#elif defined GLIBC
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static void advise_huge_pages(void *start, void *end);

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
    uintptr_t size = 2 << 20, first = ((uintptr_t)start + size - 1) & -size;
    if (first + size <= (uintptr_t)end)
        madvise((void *)first, ((uintptr_t)end & -size) - first, MADV_HUGEPAGE);
}

static void start(void) {
    extern char __bss_start[], _end[];
    set_up_allocator();
    if (HUGE_PAGES)
        advise_huge_pages(__bss_start, _end);
}

__attribute__((section(".preinit_array"), used)) static void (*run_first)(void) = start;
