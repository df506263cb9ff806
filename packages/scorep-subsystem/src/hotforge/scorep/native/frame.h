/* What the recorder needs to know about the frame of an event. */

#if PY_VERSION_HEX >= 0x030C0000

typedef void Frame; /* Always NULL: in sys.monitoring's callbacks it is the current frame. */

static PyObject *frame_globals(Frame *Py_UNUSED(frame)) { return PyEval_GetGlobals(); }

/* A new reference to something that identifies the frame from one resumption to the next. */
static PyObject *frame_key(Frame *Py_UNUSED(frame)) {
    PyObject *frame = (PyObject *)PyEval_GetFrame();
    return Py_NewRef(frame ? frame : Py_None);
}

/* A new reference to the type of the variable `self`, or to None. */
static PyObject *frame_self_type(Frame *Py_UNUSED(frame)) {
    PyFrameObject *frame = PyEval_GetFrame();
    PyObject *self = frame ? PyFrame_GetVarString(frame, "self") : NULL;
    PyObject *type = Py_NewRef(self ? (PyObject *)Py_TYPE(self) : Py_None);
    Py_XDECREF(self);
    PyErr_Clear();
    return type;
}

#else

#define Py_BUILD_CORE
#include <internal/pycore_frame.h>
#undef Py_BUILD_CORE
#include <opcode.h>

#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_SetExtra _PyCode_SetExtra

typedef _PyInterpreterFrame Frame;

static PyObject *frame_globals(Frame *frame) { return frame->f_globals; }

static PyObject *frame_key(Frame *frame) { return PyLong_FromVoidPtr(frame); }

static PyObject *frame_self_type(Frame *frame) {
    PyCodeObject *code = frame->f_code;
    int first_free = code->co_nlocalsplus - code->co_nfreevars;
    for (int i = 0; i < code->co_nlocalsplus; i++) {
        if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(code->co_localsplusnames, i), "self"))
            continue;
        /* A frame that has not started has not yet copied its free variables. */
        PyObject *self = i < first_free ? frame->localsplus[i]
                                        : PyTuple_GET_ITEM(frame->f_func->func_closure, i - first_free);
        if (self && PyCell_Check(self))
            self = PyCell_GET(self);
        if (self)
            return Py_NewRef(Py_TYPE(self));
    }
    Py_RETURN_NONE;
}

/* Once `a[b]` is specialised, Python 3.11 runs `__getitem__` without the frame evaluation hook.
 * This keeps the code's subscripts in their general form. */
static int keep_subscripts_general(PyCodeObject *code) {
    PyObject *original = PyCode_GetCode(code);
    if (!original)
        return -1;
    const unsigned char *opcodes = (const unsigned char *)PyBytes_AS_STRING(original);
    for (Py_ssize_t i = 0; i < PyBytes_GET_SIZE(original); i += 2) {
        if (opcodes[i] == BINARY_SUBSCR) {
            code->co_warmup = 0;
            _Py_SET_OPCODE(_PyCode_CODE(code)[i / 2], BINARY_SUBSCR);
        }
    }
    Py_DECREF(original);
    return 0;
}

#endif
