/* Finds the region of a Python or C function. `measurement` is asked once for each. */

static Region ignored = {.state = IGNORED};
static Region silent = {.state = SILENT, .is_resumable = true, .is_coroutine = true};
static Py_ssize_t code_slot;
static pthread_mutex_t code_lock = PTHREAD_MUTEX_INITIALIZER;

static inline Region *as_region(PyObject *capsule) { return PyCapsule_GetPointer(capsule, NULL); }

/* A region belongs to a code object for good, so nothing that the program renames changes it. */
static inline Region *known_region(PyObject *code) {
#if PY_VERSION_HEX < 0x030F0000 /* The call below would be a tenth of an event's cost. */
    struct {
        Py_ssize_t size;
        void *slots[];
    } *extra = ((PyCodeObject *)code)->co_extra;
    return likely(extra && code_slot < extra->size) ? extra->slots[code_slot] : NULL;
#else
    void *region = NULL;
    PyUnstable_Code_GetExtra(code, code_slot, &region);
    return region;
#endif
}

/* Takes over an answer: a region, False for a silent frame, or anything else to ignore it. */
static Region *region_from_answer(PyObject *answer) {
    Region *region = PyCapsule_CheckExact(answer) ? as_region(answer)
                     : answer == Py_False         ? &silent
                                                  : &ignored;
    Py_DECREF(answer);
    return region;
}

/* Returns NULL after an error, and `postponed` if there was no room on Python's stack to ask. */
static Region postponed = {.state = SILENT};

static __attribute__((noinline)) Region *describe_code(Thread *thread, PyObject *code, Frame *frame) {
#if PY_VERSION_HEX < 0x030C0000
    if (keep_subscripts_general((PyCodeObject *)code) < 0)
        return NULL;
#endif
    PyObject *globals = frame_globals(frame);
    PyObject *args = Py_BuildValue("OON", code, globals ? globals : Py_None, frame_self_type(frame));
    PyObject *answer = call_measurement(thread, "describe_function", args);
    if (!answer)
        return NULL;
    bool is_answered = answer != Py_NotImplemented;
    Region *region = region_from_answer(answer);
    if (!is_answered)
        return &postponed;
    if (region != &silent && region != &ignored) {
        int flags = ((PyCodeObject *)code)->co_flags;
        region->is_resumable = flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR);
        region->is_coroutine = flags & CO_COROUTINE;
    }
    pthread_mutex_lock(&code_lock); /* Without the GIL, two threads may get here for one code. */
    int failed = PyUnstable_Code_SetExtra(code, code_slot, region);
    pthread_mutex_unlock(&code_lock);
    return failed ? NULL : region;
}

static inline Region *region_of_code(Thread *thread, PyObject *code, Frame *frame) {
    Region *region = known_region(code);
    return likely(region) ? region : describe_code(thread, code, frame);
}

/* What identifies a function or method that is written in C, or NULL for any other callable. */
static inline const PyMethodDef *method_of(PyObject *callable) {
    if (Py_IS_TYPE(callable, &PyMethodDescr_Type))
        return ((PyMethodDescrObject *)callable)->d_method;
    if (Py_IS_TYPE(callable, &PyCFunction_Type) || Py_IS_TYPE(callable, &PyCMethod_Type))
        return ((PyCFunctionObject *)callable)->m_ml;
    return NULL;
}

static inline MethodSlot *find_slot(MethodSlot *slots, size_t capacity, const PyMethodDef *method) {
    size_t index = (uintptr_t)method * 0x9E3779B97F4A7C15ull >> 32;
    for (;; index++) {
        MethodSlot *slot = &slots[index & (capacity - 1)];
        if (slot->method == method || !slot->method)
            return slot;
    }
}

static int grow_methods(Thread *thread) {
    size_t capacity = thread->method_capacity ? thread->method_capacity * 2 : 64;
    MethodSlot *slots = calloc(capacity, sizeof *slots);
    if (!slots) {
        PyErr_NoMemory();
        return -1;
    }
    for (size_t i = 0; i < thread->method_capacity; i++)
        if (thread->methods[i].method)
            *find_slot(slots, capacity, thread->methods[i].method) = thread->methods[i];
    free(thread->methods);
    thread->methods = slots;
    thread->method_capacity = capacity;
    return 0;
}

static __attribute__((noinline)) Region *describe_method(Thread *thread, PyObject *callable,
                                                         const PyMethodDef *method) {
    PyObject *answer = call_measurement(thread, "describe_c_function", PyTuple_Pack(1, callable));
    if (!answer)
        return NULL;
    bool is_answered = answer != Py_NotImplemented;
    Region *region = region_from_answer(answer);
    if (!is_answered)
        return &postponed;
    if (thread->method_count * 2 >= thread->method_capacity && grow_methods(thread) < 0)
        return NULL;
    MethodSlot *slot = find_slot(thread->methods, thread->method_capacity, method);
    thread->method_count += !slot->method;
    *slot = (MethodSlot){method, method->ml_name, region};
    return region;
}

static inline Region *region_of_method(Thread *thread, PyObject *callable, const PyMethodDef *method) {
    if (likely(thread->methods)) {
        /* The name tells a definition from a freed one that had its address. */
        MethodSlot *slot = find_slot(thread->methods, thread->method_capacity, method);
        if (likely(slot->method && slot->name == method->ml_name))
            return slot->region;
    }
    return describe_method(thread, callable, method);
}
