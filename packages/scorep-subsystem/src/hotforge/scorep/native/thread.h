/* Regions, and each thread's state. */

typedef struct {
    uint32_t id;
    /* A SILENT frame is not recorded, but the user regions in it follow its yields. */
    enum { RECORDED, SILENT, IGNORED, DROPPED } state;
    bool is_resumable, is_coroutine;
    void *handle;       /* Score-P's, for a region. */
    uint64_t parameter; /* Score-P's, for a parameter. */
    uint64_t calls, ticks, window_start; /* For the automatic filter. */
} Region;

typedef enum { FRAME, C_CALL, TASK_STEP, USER, REWIND } EntryKind;

/* Something that a thread has entered and not yet left. */
typedef struct {
    Region *region;
    uint64_t since;
    union {
        const PyMethodDef *method; /* C_CALL */
        uint64_t outer_task;       /* TASK_STEP */
        uint64_t position;         /* REWIND: the length of the stream when it began. */
    };
    uint8_t kind;
    bool recorded;
} Entry;

typedef struct {
    const PyMethodDef *method;
    const char *name;
    Region *region;
} MethodSlot;

typedef struct Thread {
    Entry *stack;
    size_t depth, capacity;
    Stream stream; /* Has no tail under Score-P. */
    uint64_t last_time;
    bool in_hotforge;    /* Our own Python code is running, and must not be recorded. */
    bool instrumenting;  /* Calls are recorded, and not only user regions. */
    bool awaits_returns; /* Instrumenting was switched off with calls still open. */
    uint64_t task;       /* The asyncio task that is running, or 0. */
    unsigned number;
    MethodSlot *methods; /* A hash table for each thread, so that it needs no lock. */
    size_t method_count, method_capacity;
    struct Thread *next;
} Thread;

static volatile bool active; /* Cleared by a signal handler, too. */
static bool uses_scorep, new_threads_instrument;

static __thread Thread *own_thread;
static Thread *threads;
static unsigned thread_count;
static pthread_key_t thread_key;
static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;

/* The caller holds the lock. */
static int register_thread(Thread *thread) {
    char name[16];
    thread->number = thread_count++;
    thread->last_time = 0;
    snprintf(name, sizeof name, "%u", thread->number);
    if (!uses_scorep && stream_open(&thread->stream, name) < 0)
        return -1;
    thread->next = threads;
    threads = thread;
    return 0;
}

static __attribute__((noinline)) Thread *add_thread(void) {
    Thread *thread = calloc(1, sizeof *thread);
    pthread_mutex_lock(&threads_lock);
    bool failed = !thread || register_thread(thread) < 0;
    if (!failed)
        thread->instrumenting = new_threads_instrument;
    pthread_mutex_unlock(&threads_lock);
    if (failed) {
        free(thread);
        spool_error = ENOMEM;
        return NULL;
    }
    pthread_setspecific(thread_key, thread);
    return own_thread = thread;
}

/* The calling thread, or NULL if nothing is being measured. */
static inline Thread *current_thread(void) {
    if (unlikely(!active))
        return NULL;
    return likely(own_thread) ? own_thread : add_thread();
}

static PyObject *measurement; /* The Python object that names regions. */

/* Calls a method of `measurement`, unrecorded. Takes over `args`, a tuple, which may be NULL after
 * an error. An exception that the program is raising is kept, unless the call raises another. */
static PyObject *call_measurement(Thread *thread, const char *name, PyObject *args) {
    PyObject *type, *value, *traceback, *result = NULL;
    if (!args)
        return NULL;
    PyErr_Fetch(&type, &value, &traceback);
    bool was_in_hotforge = thread->in_hotforge;
    thread->in_hotforge = true;
    PyThreadState *state = PyThreadState_Get();
    PyThreadState_EnterTracing(state); /* Hides it from the program's profiler or debugger. */
    PyObject *method = PyObject_GetAttrString(measurement, name);
    if (method)
        result = PyObject_Call(method, args, NULL);
    Py_XDECREF(method);
    Py_DECREF(args);
    PyThreadState_LeaveTracing(state);
    thread->in_hotforge = was_in_hotforge;
    if (!result && PyErr_ExceptionMatches(PyExc_RecursionError)) {
        PyErr_Clear(); /* The limit is for the program to meet. */
        result = Py_NewRef(Py_NotImplemented);
    }
    if (result) {
        PyErr_Restore(type, value, traceback);
    } else {
        Py_XDECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
    }
    return result;
}
