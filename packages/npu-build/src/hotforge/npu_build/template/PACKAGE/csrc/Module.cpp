// Plain C, since pybind11 and torch's Python headers take half a minute to compile.
#include <Python.h>

#include "@PACKAGE@/csrc/core/Device.h"

static PyMethodDef python_functions[] = {
    {"device_count", [](PyObject*, PyObject*) { return PyLong_FromLong(at_npu::kDeviceCount); },
     METH_NOARGS, nullptr},
    {"memory_allocated",
     [](PyObject*, PyObject*) { return PyLong_FromSize_t(at_npu::memory_allocated()); },
     METH_NOARGS, nullptr},
    {},
};

static PyModuleDef python_module = {PyModuleDef_HEAD_INIT, "@PACKAGE@._C", nullptr, -1,
                                    python_functions};

PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&python_module); }
