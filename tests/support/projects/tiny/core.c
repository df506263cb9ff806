#include <Python.h>

#ifndef MARK
#define MARK 1
#endif

long other(long value);
static volatile long sink;

__attribute__((noinline)) static void right_step(long value) { sink = other(value) + 7; }
__attribute__((noinline)) static void left_step(long value) { sink = value * 3; }

static PyObject *left(PyObject *self, PyObject *arg) {
    long count = PyLong_AsLong(arg);
    Py_BEGIN_ALLOW_THREADS
    for (long i = 0; i < count; i++)
        left_step(i);
    Py_END_ALLOW_THREADS
    return PyLong_FromLong(count);
}

static PyObject *right(PyObject *self, PyObject *arg) {
    long count = PyLong_AsLong(arg);
    for (long i = 0; i < count; i++)
        right_step(i);
    return PyLong_FromLong(count);
}

/* Code that a profile shows to be cold comes last. Without a profile the answer is "left". */
static PyObject *cold_one(PyObject *self, PyObject *unused) {
    void (*volatile first)(long) = left_step, (*volatile second)(long) = right_step;
    return PyUnicode_FromString((size_t)first > (size_t)second ? "left" : "right");
}

static PyObject *mark(PyObject *self, PyObject *unused) { return PyFloat_FromDouble(MARK); }

static PyObject *optimised(PyObject *self, PyObject *unused) {
#ifdef __OPTIMIZE__
    Py_RETURN_TRUE;
#else
    Py_RETURN_FALSE;
#endif
}

static PyMethodDef methods[] = {
    {"right", right, METH_O},
    {"left", left, METH_O},
    {"cold_one", cold_one, METH_NOARGS},
    {"mark", mark, METH_NOARGS},
    {"optimised", optimised, METH_NOARGS},
    {NULL},
};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", NULL, -1, methods};

PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&module); }
