/* Python 3.12 and later: callbacks for sys.monitoring. hooks.py registers them. */

static PyObject *disable_event;

/* Calling one of these costs less than calling a built-in function. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc function;
} Callback;

static PyTypeObject CallbackType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_hotforge_instrumenter.Callback",
    .tp_basicsize = sizeof(Callback),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Callback, function),
    .tp_call = PyVectorcall_Call,
};

static always_inline Outcome on_any_call(Thread *thread, PyObject *caller, PyObject *callable) {
    const PyMethodDef *method = method_of(callable);
    if (method)
        return on_c_call(thread, caller, NULL, callable, method);
    Region *calling = known_region(caller);
    if (calling && calling->state != RECORDED)
        return UNWANTED;
    /* Another time this place may call into C. Only the automatic filter may miss that. */
    if (likely(!tiny_ticks) || !PyFunction_Check(callable))
        return HANDLED;
    Region *called = known_region(PyFunction_GET_CODE(callable));
    return called && called->state == DROPPED ? UNWANTED : HANDLED;
}

static always_inline Outcome on_any_return(Thread *thread, PyObject *caller, PyObject *callable) {
    const PyMethodDef *method = method_of(callable);
    if (method)
        on_c_return(thread, caller, method);
    return HANDLED;
}

/* None is immortal, so it needs no new reference. Only some events may be disabled. */
#define CALLBACK(name, arguments, handle, may_disable)                                            \
    static PyObject *name(PyObject *Py_UNUSED(self), PyObject *const *args, size_t count,         \
                          PyObject *Py_UNUSED(keywords)) {                                        \
        Thread *thread = current_thread();                                                        \
        if (unlikely(!thread || thread->in_hotforge || PyVectorcall_NARGS(count) < arguments))    \
            return Py_None;                                                                       \
        Outcome outcome = handle;                                                                 \
        if (likely(outcome == HANDLED))                                                           \
            return Py_None;                                                                       \
        return outcome == FAILED ? NULL : may_disable ? Py_NewRef(disable_event) : Py_None;       \
    }
CALLBACK(started, 1, on_call(thread, args[0], NULL), true)
CALLBACK(thrown_into, 1, on_call(thread, args[0], NULL), false)
CALLBACK(returned, 1, on_return(thread, args[0], NULL, false), true)
CALLBACK(yielded, 1, on_return(thread, args[0], NULL, true), true)
CALLBACK(unwound, 1, on_return(thread, args[0], NULL, false), false)
CALLBACK(called, 3, on_any_call(thread, args[0], args[2]), true)
CALLBACK(c_returned, 3, on_any_return(thread, args[0], args[2]), false)

/* callbacks(sys.monitoring.DISABLE): the callback for each event, by the event's name. */
static PyObject *callbacks(PyObject *Py_UNUSED(module), PyObject *disable) {
    static const struct {
        const char *event;
        vectorcallfunc function;
    } table[] = {
        {"PY_START", started}, {"PY_RESUME", started},   {"PY_THROW", thrown_into},
        {"PY_RETURN", returned}, {"PY_YIELD", yielded},  {"PY_UNWIND", unwound},
        {"CALL", called},      {"C_RETURN", c_returned}, {"C_RAISE", c_returned},
    };
    disable_event = Py_NewRef(disable);
    PyObject *result = PyType_Ready(&CallbackType) ? NULL : PyDict_New();
    for (size_t i = 0; result && i < Py_ARRAY_LENGTH(table); i++) {
        Callback *callback = PyObject_New(Callback, &CallbackType);
        if (callback)
            callback->function = table[i].function;
        if (!callback || PyDict_SetItemString(result, table[i].event, (PyObject *)callback))
            Py_CLEAR(result);
        Py_XDECREF(callback);
    }
    return result;
}
