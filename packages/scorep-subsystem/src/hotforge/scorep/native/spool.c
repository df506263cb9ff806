/* The built-in sink. Each thread fills a buffer of fixed size, and appends it to its own file. */
#include "instrumenter.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

enum { CAPACITY = 8192 };

struct Spool {
    unsigned number, used;
    Event events[CAPACITY];
};

int use_tsc;
static char *folder;
static unsigned spools;
static int first_error;

uint64_t now(void) {
#ifdef __x86_64__
    if (use_tsc)
        return __builtin_ia32_rdtsc();
#endif
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

int spool_setup(const char *path) { return (folder = strdup(path)) ? 0 : -1; }

int spool_error(void) { return first_error; }

Spool *spool_new(void) {
    Spool *spool = malloc(sizeof *spool);
    if (spool) {
        spool->number = spools++;
        spool->used = 0;
    } else {
        first_error = ENOMEM;
    }
    return spool;
}

/* Opens the file each time, so that a program may close any descriptor and start many threads. */
static void flush(Spool *spool) {
    int programs_errno = errno;
    char path[PATH_MAX], *next = (char *)spool->events;
    size_t left = first_error ? 0 : spool->used * sizeof(Event);
    snprintf(path, sizeof path, "%s/%u.events", folder, spool->number);
    int fd = left ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    while (left && !first_error) {
        ssize_t written = fd < 0 ? -1 : write(fd, next, left);
        if (written >= 0)
            next += written, left -= written;
        else if (fd < 0 || errno != EINTR)
            first_error = errno;
    }
    if (fd >= 0)
        close(fd);
    spool->used = 0;
    errno = programs_errno;
}

void spool_put(Spool *spool, uint64_t time, uint32_t kind, uint32_t id) {
    spool->events[spool->used] = (Event){time, kind, id};
    if (++spool->used == CAPACITY)
        flush(spool);
}

void spool_close(Spool *spool) {
    flush(spool);
    free(spool);
}

/* Copies one file to an OTF2_EvtWriter of the otf2 package, whose Python API takes 100 times as
 * long. `refs` maps the file's ids to the archive's. Returns (count, first time, last time). */
PyObject *convert(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long library, writer, tick_zero, time_zero;
    double scale;
    const char *path, *table;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "KKyy#KKd", &library, &writer, &path, &table, &size, &tick_zero,
                          &time_zero, &scale))
        return NULL;
    const uint32_t *refs = (const uint32_t *)table;
    const size_t known = size / sizeof *refs;
    int (*enter)(void *, void *, uint64_t, uint32_t), (*leave)(void *, void *, uint64_t, uint32_t);
    int (*integer)(void *, void *, uint64_t, uint32_t, int64_t);
    int (*string)(void *, void *, uint64_t, uint32_t, uint32_t);
    void *otf2 = (void *)(uintptr_t)library, *to = (void *)(uintptr_t)writer;
    if (!(enter = dlsym(otf2, "OTF2_EvtWriter_Enter")) ||
        !(leave = dlsym(otf2, "OTF2_EvtWriter_Leave")) ||
        !(integer = dlsym(otf2, "OTF2_EvtWriter_ParameterInt")) ||
        !(string = dlsym(otf2, "OTF2_EvtWriter_ParameterString")))
        return PyErr_Format(PyExc_OSError, "%s", dlerror());
    FILE *file = fopen(path, "rbe");
    if (!file)
        return PyErr_SetFromErrnoWithFilename(PyExc_OSError, path);
    unsigned long long count = 0, first = 0, last = 0;
    int failed = 0;
    Event event, value;
    while (!failed && fread_unlocked(&event, sizeof event, 1, file) == 1) {
        uint64_t time = time_zero + (int64_t)((int64_t)(event.time - tick_zero) * scale);
        last = time > last ? time : last; /* OTF2 refuses a clock that steps back. */
        first = count++ ? first : last;
        if (event.id >= known)
            failed = 1;
        else if (event.kind <= LEAVE)
            failed = (event.kind == ENTER ? enter : leave)(to, NULL, last, refs[event.id]);
        else if (fread_unlocked(&value, sizeof value, 1, file) != 1)
            failed = 1;
        else if (event.kind == PARAMETER_INT)
            failed = integer(to, NULL, last, refs[event.id], (int64_t)value.time);
        else
            failed = value.time >= known || string(to, NULL, last, refs[event.id], refs[value.time]);
    }
    fclose(file);
    if (failed)
        return PyErr_Format(PyExc_OSError, "cannot convert event %llu of %s", count, path);
    return Py_BuildValue("KKK", count, first, last);
}
