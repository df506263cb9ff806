/* Turns Python's calls into entries and exits, for Score-P or for the built-in sink.
 *
 * Each thread keeps a stack of what it has entered, and leaves only what is on that stack, from
 * the top. So entries and exits pair up whatever the interpreter reports. A region belongs to a
 * code object for good, so nothing that the program renames can change it. */
#include "instrumenter.h"

#include <dlfcn.h>
#include <pthread.h>

#if PY_VERSION_HEX < 0x030C0000
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

enum { WINDOW = 1024 }; /* Calls between two looks at whether a function is tiny and hot. */

typedef struct {
    Region *region;
    uint64_t since;
    int recorded;
} Entry;

typedef struct Thread {
    struct Thread *next;
    Spool *spool;
    Entry *stack;
    size_t depth, room;
} Thread;

static struct {
    void (*define)(void **, const char **, uint32_t *, const char *, uint32_t, const char *,
                   uint32_t);
    void (*group)(void *, const char *);
    void (*enter)(void *), (*leave)(void *);
    void (*integer)(uint64_t *, const char *, int64_t);
    void (*string)(uint64_t *, const char *, const char *);
} scorep;

static int active, enabled = 1;
static uint64_t tiny_ticks; /* 0 keeps every function. */
static Py_ssize_t code_slot;
static Region **regions, ignored = {.state = IGNORED}, silent = {.state = SILENT};
static size_t region_count, region_room;
static PyObject *describe, *disable_event;
static PyObject *suspended; /* For each suspended frame, the user regions that were open in it. */

static __thread Thread *own_thread;
static Thread *threads;
static pthread_key_t thread_key;
static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;

static inline void emit(Thread *thread, Region *region, int kind, uint64_t time) {
    if (thread->spool)
        spool_put(thread->spool, time, kind, region->id);
    else if (scorep.enter)
        (kind == ENTER ? scorep.enter : scorep.leave)(region->handle);
}

static inline uint64_t time_if_needed(Thread *thread) {
    return thread->spool || tiny_ticks ? now() : 0;
}

static void judge(Region *region, uint64_t since, uint64_t time) {
    region->ticks += time - since;
    if (++region->calls % WINDOW)
        return;
    /* The second test catches recursion, where each call includes many others. */
    if (region->ticks < tiny_ticks * WINDOW || time - region->window_start < tiny_ticks * WINDOW)
        region->state = DROPPED;
    region->ticks = 0;
    region->window_start = time;
}

static inline void pop(Thread *thread) {
    Entry *entry = &thread->stack[--thread->depth];
    if (entry->recorded) {
        uint64_t time = time_if_needed(thread);
        emit(thread, entry->region, LEAVE, time);
        if (tiny_ticks && !entry->region->is_user)
            judge(entry->region, entry->since, time);
    }
}

/* No exit will be reported for the open calls of a function that was dropped. */
static inline void pop_dropped(Thread *thread) {
    while (thread->depth && thread->stack[thread->depth - 1].region->state == DROPPED)
        pop(thread);
}

static void close_thread(Thread *thread, int is_own) {
    /* Score-P takes an event as the calling thread's, and closes other threads' regions itself. */
    while (thread->depth && (thread->spool || is_own))
        pop(thread);
    if (thread->spool)
        spool_close(thread->spool);
    thread->spool = NULL;
}

static void on_thread_exit(void *ended) {
    pthread_mutex_lock(&threads_lock);
    if (active) {
        Thread **link = &threads, *thread = ended;
        while (*link != thread)
            link = &(*link)->next;
        *link = thread->next;
        close_thread(thread, 0);
        free(thread->stack);
        free(thread);
        own_thread = NULL;
    }
    pthread_mutex_unlock(&threads_lock);
}

static Thread *add_thread(void) {
    Thread *thread = calloc(1, sizeof *thread);
    if (!thread)
        return NULL;
    thread->spool = scorep.enter ? NULL : spool_new();
    pthread_mutex_lock(&threads_lock);
    thread->next = threads;
    threads = thread;
    pthread_mutex_unlock(&threads_lock);
    pthread_setspecific(thread_key, thread);
    return own_thread = thread;
}

static inline int push(Region *region) {
    Thread *thread = own_thread ? own_thread : add_thread();
    if (thread && thread->depth == thread->room) {
        Entry *stack = realloc(thread->stack, (thread->room * 2 + 64) * sizeof *stack);
        if (stack)
            thread->stack = stack, thread->room = thread->room * 2 + 64;
    }
    if (!thread || thread->depth == thread->room)
        return PyErr_NoMemory(), -1;
    int recorded = enabled && region->state == RECORDED;
    uint64_t time = recorded ? time_if_needed(thread) : 0;
    thread->stack[thread->depth++] = (Entry){region, time, recorded};
    if (recorded)
        emit(thread, region, ENTER, time);
    return 0;
}

static Region *region_at(PyObject *index) {
    size_t number = PyLong_AsSize_t(index);
    if (number < region_count)
        return regions[number];
    PyErr_SetString(PyExc_IndexError, "no such region");
    return NULL;
}

static inline Region *known_region(PyObject *code) {
    void *region = NULL;
    PyUnstable_Code_GetExtra(code, code_slot, &region);
    return region;
}

/* `describe` answers with a region's index, None to ignore the code, or False for silence. */
static Region *new_region_for(PyObject *code) {
    PyObject *globals = PyEval_GetGlobals();
    PyObject *answer = PyObject_CallFunctionObjArgs(describe, code, globals ? globals : Py_None, NULL);
    if (!answer) {
        if (!PyErr_ExceptionMatches(PyExc_Exception))
            return NULL;
        PyErr_Clear(); /* Such as the recursion limit, which is the program's to meet. */
        return &ignored;
    }
    Region *region = answer == Py_None ? &ignored : answer == Py_False ? &silent : region_at(answer);
    Py_DECREF(answer);
    return region && PyUnstable_Code_SetExtra(code, code_slot, region) == 0 ? region : NULL;
}

static int resume_user_regions(void) {
    PyObject *frame = (PyObject *)PyEval_GetFrame();
    PyObject *open = frame ? PyDict_GetItem(suspended, frame) : NULL;
    for (Py_ssize_t i = 0; open && i < PyList_GET_SIZE(open); i++)
        if (push(region_at(PyList_GET_ITEM(open, i))) < 0)
            return -1;
    return open ? PyDict_DelItem(suspended, frame) : 0;
}

static int suspend_user_regions(Thread *thread, size_t from) {
    PyObject *frame = (PyObject *)PyEval_GetFrame(), *open = PyList_New(0);
    int result = frame && open ? 0 : -1;
    for (size_t i = from; !result && i < thread->depth; i++) {
        if (thread->stack[i].region->is_user) {
            PyObject *index = PyLong_FromLong(thread->stack[i].region->id);
            result = index ? PyList_Append(open, index) : -1;
            Py_XDECREF(index);
        }
    }
    result = result ? result : PyDict_SetItem(suspended, frame, open);
    Py_XDECREF(open);
    return result;
}

/* These two return 1 if the code needs no more events, and -1 after an error. */
static inline int on_call(PyObject *code) {
    Region *region = active ? known_region(code) : &ignored;
    if (!region && !(region = new_region_for(code)))
        return -1;
    if (region->state >= IGNORED || !active)
        return 1;
    if (push(region) < 0)
        return -1;
    return PyDict_GET_SIZE(suspended) ? resume_user_regions() : 0;
}

static inline int on_return(PyObject *code, int yields) {
    Region *region = active ? known_region(code) : &ignored;
    Thread *thread = own_thread;
    if (!region || !thread || region->state >= IGNORED)
        return region && region->state >= IGNORED;
    size_t above = thread->depth;
    while (above && thread->stack[above - 1].region != region)
        above--;
    if (!above)
        return 0;
    int result = yields && above < thread->depth ? suspend_user_regions(thread, above) : 0;
    while (thread->depth >= above)
        pop(thread);
    if (tiny_ticks)
        pop_dropped(thread);
    return result;
}

#if PY_VERSION_HEX >= 0x030C0000

#define CALLBACK(name, handle, may_disable)                                                       \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) { \
        int result = count && PyCode_Check(args[0]) ? handle : 0;                                 \
        return result < 0 ? NULL : Py_NewRef(result && may_disable ? disable_event : Py_None);    \
    }
CALLBACK(started, on_call(args[0]), 1)
CALLBACK(thrown_into, on_call(args[0]), 0)
CALLBACK(returned, on_return(args[0], 0), 1)
CALLBACK(yielded, on_return(args[0], 1), 1)
CALLBACK(unwound, on_return(args[0], 0), 0)

#else

static int profile(PyObject *Py_UNUSED(self), PyFrameObject *frame, int what, PyObject *value) {
    if (what != PyTrace_CALL && what != PyTrace_RETURN)
        return 0;
    PyCodeObject *code = PyFrame_GetCode(frame);
    int resumable = code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR);
    int result = what == PyTrace_CALL ? on_call((PyObject *)code)
                                      : on_return((PyObject *)code, resumable && value);
    Py_DECREF(code);
    return result < 0 ? -1 : 0;
}

/* Hooks the calling thread. As a new thread's profile function, it also takes the first event. */
static PyObject *hook(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    PyEval_SetProfile(profile, NULL);
    int is_call = count == 3 && PyUnicode_Check(args[1]) &&
                  PyUnicode_CompareWithASCIIString(args[1], "call") == 0;
    if (is_call && PyFrame_Check(args[0]) && profile(NULL, (PyFrameObject *)args[0], PyTrace_CALL, NULL))
        return NULL;
    Py_RETURN_NONE;
}

#endif

static void in_forked_child(void) {
    active = 0;
    pthread_mutex_init(&threads_lock, NULL);
}

/* start(describe, DISABLE, spool folder or None for Score-P, ticks of a tiny call) */
static PyObject *start(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *folder;
    Py_ssize_t length;
    unsigned long long tiny;
    if (!PyArg_ParseTuple(args, "OOz#K", &describe, &disable_event, &folder, &length, &tiny))
        return NULL;
    Py_INCREF(describe);
    Py_INCREF(disable_event);
#define FIND(name) dlsym(RTLD_DEFAULT, "SCOREP_User_" name)
    if (!folder && !((scorep.define = FIND("RegionInit")) && (scorep.leave = FIND("RegionEnd")) &&
                     (scorep.group = FIND("RegionSetGroup")) &&
                     (scorep.integer = FIND("ParameterInt64")) &&
                     (scorep.string = FIND("ParameterString")) && (scorep.enter = FIND("RegionEnter"))))
        Py_RETURN_FALSE;
    code_slot = PyUnstable_Eval_RequestCodeExtraIndex(NULL);
    if (code_slot < 0 || !(suspended = PyDict_New()) || (folder && spool_setup(folder)) ||
        pthread_key_create(&thread_key, on_thread_exit))
        return PyErr_NoMemory();
    pthread_atfork(NULL, NULL, in_forked_child);
    tiny_ticks = tiny;
    active = 1;
    Py_RETURN_TRUE;
}

/* Returns the first errno of the built-in sink, and for each region whether it was dropped. */
static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    pthread_mutex_lock(&threads_lock);
    tiny_ticks = 0;
    for (Thread *thread = active ? threads : NULL; thread; thread = thread->next)
        close_thread(thread, thread == own_thread);
    active = 0;
    pthread_mutex_unlock(&threads_lock);
    PyObject *dropped = PyList_New(region_count);
    for (size_t i = 0; dropped && i < region_count; i++)
        PyList_SET_ITEM(dropped, i, PyBool_FromLong(regions[i]->state == DROPPED));
    return dropped ? Py_BuildValue("iN", spool_error(), dropped) : NULL;
}

/* define(name, group, file, line, kind): kind 0 is a function, 1 a user region, 2 anything else. */
static PyObject *define(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name, *group, *file;
    unsigned line, kind;
    if (!PyArg_ParseTuple(args, "sssII", &name, &group, &file, &line, &kind))
        return NULL;
    if (region_count == region_room) {
        Region **larger = realloc(regions, (region_room * 2 + 256) * sizeof *regions);
        if (!larger)
            return PyErr_NoMemory();
        regions = larger, region_room = region_room * 2 + 256;
    }
    Region *region = malloc(sizeof *region);
    if (!region)
        return PyErr_NoMemory();
    *region = (Region){.id = region_count, .is_user = kind == 1, .parameter = -1};
    regions[region_count++] = region;
    if (active && scorep.enter && kind < 2) {
        const char *last_name = NULL; /* Score-P's cache of the last file, by the name's address. */
        uint32_t last_file = 0;
        scorep.define(&region->handle, &last_name, &last_file, name, kind == 0, file, line);
        scorep.group(region->handle, group);
    }
    return PyLong_FromLong(region->id);
}

static PyObject *enter(PyObject *Py_UNUSED(module), PyObject *index) {
    Region *region = region_at(index);
    return region && (!active || push(region) == 0) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *leave(PyObject *Py_UNUSED(module), PyObject *index) {
    Region *region = region_at(index);
    Thread *thread = active ? own_thread : NULL;
    for (size_t above = thread ? thread->depth : 0; region && above; above--) {
        Region *open = thread->stack[above - 1].region;
        if (open == region)
            while (thread->depth >= above)
                pop(thread);
        if (open == region || (!open->is_user && open->state != DROPPED))
            break; /* It was opened in another frame, whose end closes it. */
    }
    return region ? Py_NewRef(Py_None) : NULL;
}

/* parameter(index, name, number, text or None). With a text, the number is the text's index. */
static PyObject *parameter(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *index;
    const char *name, *text;
    long long number;
    Region *region;
    if (!PyArg_ParseTuple(args, "OsLz", &index, &name, &number, &text) || !(region = region_at(index)))
        return NULL;
    Thread *thread = active && enabled ? own_thread : NULL;
    if (thread && thread->spool) {
        spool_put(thread->spool, now(), text ? PARAMETER_STRING : PARAMETER_INT, region->id);
        spool_put(thread->spool, number, 0, 0);
    } else if (thread && scorep.enter && thread->depth) {
        text ? scorep.string(&region->parameter, name, text)
             : scorep.integer(&region->parameter, name, number);
    }
    Py_RETURN_NONE;
}

static PyObject *enable(PyObject *Py_UNUSED(module), PyObject *flag) {
    enabled = flag == Py_True;
    Py_RETURN_NONE;
}

static PyObject *ticks(PyObject *Py_UNUSED(module), PyObject *by_tsc) {
    use_tsc = by_tsc == Py_True;
    return PyLong_FromUnsignedLongLong(now());
}

#define METHOD(name, convention) {#name, (PyCFunction)(void (*)(void))name, convention, NULL}
static PyMethodDef methods[] = {
#if PY_VERSION_HEX >= 0x030C0000
    METHOD(started, METH_FASTCALL),
    METHOD(thrown_into, METH_FASTCALL),
    METHOD(returned, METH_FASTCALL),
    METHOD(yielded, METH_FASTCALL),
    METHOD(unwound, METH_FASTCALL),
#else
    METHOD(hook, METH_FASTCALL),
#endif
    METHOD(start, METH_VARARGS),
    METHOD(stop, METH_NOARGS),
    METHOD(define, METH_VARARGS),
    METHOD(enter, METH_O),
    METHOD(leave, METH_O),
    METHOD(parameter, METH_VARARGS),
    METHOD(enable, METH_O),
    METHOD(ticks, METH_O),
    METHOD(convert, METH_VARARGS),
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_hotforge_instrumenter",
                                 .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__hotforge_instrumenter(void) { return PyModule_Create(&definition); }
