/* What the instrumenter's files share. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

typedef struct Region {
    uint32_t id;
    enum { RECORDED, SILENT, IGNORED, DROPPED } state; /* SILENT frames only carry user regions. */
    int is_user;
    void *handle;       /* Score-P's, for a region. */
    uint64_t parameter; /* Score-P's, for a parameter. */
    uint64_t calls, ticks, window_start;
} Region;

enum { ENTER, LEAVE, PARAMETER_INT, PARAMETER_STRING };

/* A parameter takes two of these: the second holds the value in `time`. */
typedef struct {
    uint64_t time;
    uint32_t kind, id;
} Event;

typedef struct Spool Spool;

uint64_t now(void);
extern int use_tsc;

int spool_setup(const char *folder);
Spool *spool_new(void);
void spool_put(Spool *, uint64_t time, uint32_t kind, uint32_t id);
void spool_close(Spool *);
int spool_error(void);

PyObject *convert(PyObject *, PyObject *);

#pragma GCC visibility pop
