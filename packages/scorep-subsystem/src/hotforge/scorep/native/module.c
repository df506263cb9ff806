/* The instrumenter: turns Python's calls into entries and exits, for Score-P or for the built-in
 * recorder. Its parts are compiled as one unit, so that an event needs no calls between them. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define always_inline inline __attribute__((__always_inline__))

/* Each part uses only those before it. */
#include "clock.h"
#include "stream.h"
#include "event.h"
#include "scorep.h"
#include "thread.h"
#include "stack.h"
#include "frame.h"
#include "lookup.h"
#include "calls.h"
#if PY_VERSION_HEX >= 0x030C0000
#include "hook_monitoring.h"
#else
#include "hook_evaluation.h"
#include "hook_profile.h"
#endif
#include "process.h"
#include "user_api.h"
#include "convert.h"

/* read_clock(by_tsc): chooses the clock. Returns ticks and the monotonic time in nanoseconds. */
static PyObject *read_clock(PyObject *Py_UNUSED(module), PyObject *by_tsc) {
    use_tsc = by_tsc == Py_True;
    ClockReading now = read_clocks();
    return Py_BuildValue("KK", (unsigned long long)now.ticks, (unsigned long long)now.ns);
}

/* start(measurement, uses Score-P, ticks of a tiny call or 0): False if Score-P is not loaded.
 * The built-in recorder begins with `open_spool`. */
static PyObject *start(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *describer;
    int with_scorep;
    unsigned long long tiny;
    if (!PyArg_ParseTuple(args, "OpK", &describer, &with_scorep, &tiny))
        return NULL;
    if (with_scorep && !find_scorep())
        Py_RETURN_FALSE;
    code_slot = PyUnstable_Eval_RequestCodeExtraIndex(NULL);
    if (code_slot < 0 || !(suspended = PyDict_New()) ||
        pthread_key_create(&thread_key, on_thread_exit) || pthread_atfork(NULL, NULL, in_forked_child))
        return PyErr_NoMemory();
    measurement = Py_NewRef(describer);
    tiny_ticks = tiny;
    active = uses_scorep = with_scorep;
    if (with_scorep)
        scorep.is_recording(); /* Any call starts it, so a run without events has a result too. */
    Py_RETURN_TRUE;
}

static PyObject *set_task_parameter(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return (task_parameter = as_region(capsule)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *finalize_scorep(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    if (uses_scorep)
        scorep.finalize();
    Py_RETURN_NONE;
}

static PyObject *register_exit_handler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    if (uses_scorep && active)
        scorep.register_exit_handler();
    Py_RETURN_NONE;
}

#define METHOD(name, convention) {#name, (PyCFunction)(void (*)(void))name, convention, NULL}
static PyMethodDef methods[] = {
    METHOD(read_clock, METH_O),
    METHOD(start, METH_VARARGS),
    METHOD(set_task_parameter, METH_O),
    METHOD(finalize_scorep, METH_NOARGS),
    METHOD(register_exit_handler, METH_NOARGS),
#if PY_VERSION_HEX >= 0x030C0000
    METHOD(callbacks, METH_O),
#else
    METHOD(set_evaluator, METH_O),
    METHOD(set_profiler, METH_O),
#endif
    METHOD(catch_sigterm, METH_VARARGS),
    METHOD(catch_sigterm_once, METH_NOARGS),
    METHOD(terminate, METH_NOARGS),
    METHOD(defer_sigterm, METH_O),
    METHOD(open_spool, METH_VARARGS),
    METHOD(write_metadata, METH_VARARGS),
    METHOD(stop, METH_NOARGS),
    METHOD(define, METH_VARARGS),
    METHOD(ignore, METH_O),
    METHOD(is_dropped, METH_O),
    METHOD(enter, METH_O),
    METHOD(leave, METH_O),
    METHOD(rewind_begin, METH_O),
    METHOD(rewind_end, METH_VARARGS),
    METHOD(parameter, METH_VARARGS),
    METHOD(set_recording, METH_VARARGS),
    METHOD(is_instrumenting, METH_NOARGS),
    METHOD(set_instrumenting, METH_VARARGS),
    METHOD(needs_hooks, METH_NOARGS),
    METHOD(name_thread, METH_VARARGS),
    METHOD(unrecorded, METH_FASTCALL),
    METHOD(limit_otf2_memory, METH_VARARGS),
    METHOD(convert, METH_VARARGS),
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_hotforge_instrumenter",
                                 .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__hotforge_instrumenter(void) {
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module)
        PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
