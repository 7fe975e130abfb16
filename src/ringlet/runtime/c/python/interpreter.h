/* The part of Python's stable ABI that the binding uses.
 *
 * It is declared here and found by name at run time, so the library builds without Python's headers, links to nothing
 * of Python's, and serves every version from 3.11 on. */
#ifndef RINGLET_PYTHON_INTERPRETER_H
#define RINGLET_PYTHON_INTERPRETER_H

#include "../core/basics.h"

typedef struct python_object object;

/* Py_buffer */
typedef struct {
    void *data;
    object *owner;
    ptrdiff_t bytes, item_bytes;
    int is_read_only, rank;
    char *format;
    ptrdiff_t *shape, *strides, *suboffsets;
    void *internal;
} python_buffer;

/* PyMethodDef, with METH_FASTCALL */
typedef struct {
    const char *name;
    object *(*call)(object *self, object *const *arguments, ptrdiff_t count);
    int flags;
    const char *documentation;
} python_method;

enum { BUFFER_SIMPLE = 0, BUFFER_WITH_STRIDES = 0x18, FAST_CALL = 0x80 };

#define PYTHON_FUNCTIONS(FUNCTION)                                                     \
    FUNCTION(void, Py_IncRef, (object *))                                              \
    FUNCTION(void, Py_DecRef, (object *))                                              \
    FUNCTION(void, PyBuffer_Release, (python_buffer *))                                \
    FUNCTION(object *, PyCapsule_New, (void *, const char *, void (*)(object *)))      \
    FUNCTION(void *, PyCapsule_GetPointer, (object *, const char *))                   \
    FUNCTION(object *, PyCFunction_NewEx, (const python_method *, object *, object *)) \
    FUNCTION(object *, PyDict_GetItem, (object *, object *))                           \
    FUNCTION(object *, PyDict_New, (void))                                             \
    FUNCTION(int, PyDict_SetItem, (object *, object *, object *))                      \
    FUNCTION(ptrdiff_t, PyDict_Size, (object *))                                       \
    FUNCTION(void, PyErr_Clear, (void))                                                \
    FUNCTION(object *, PyErr_NoMemory, (void))                                         \
    FUNCTION(void, PyEval_RestoreThread, (void *))                                     \
    FUNCTION(void *, PyEval_SaveThread, (void))                                        \
    FUNCTION(object *, PyList_GetItem, (object *, ptrdiff_t))                          \
    FUNCTION(object *, PyList_New, (ptrdiff_t))                                        \
    FUNCTION(int, PyList_SetItem, (object *, ptrdiff_t, object *))                     \
    FUNCTION(ptrdiff_t, PyList_Size, (object *))                                       \
    FUNCTION(void *, PyLong_AsVoidPtr, (object *))                                     \
    FUNCTION(object *, PyLong_FromLongLong, (long long))                               \
    FUNCTION(object *, PyObject_CallFunction, (object *, const char *, ...))           \
    FUNCTION(object *, PyObject_CallFunctionObjArgs, (object *, ...))                  \
    FUNCTION(object *, PyObject_GetAttr, (object *, object *))                         \
    FUNCTION(int, PyObject_GetBuffer, (object *, python_buffer *, int))                \
    FUNCTION(object *, PyObject_Type, (object *))                                      \
    FUNCTION(object *, PyTuple_GetItem, (object *, ptrdiff_t))                         \
    FUNCTION(object *, PyTuple_New, (ptrdiff_t))                                       \
    FUNCTION(int, PyTuple_SetItem, (object *, ptrdiff_t, object *))

typedef struct {
#define DECLARE(result, name, parameters) result(*name) parameters;
    PYTHON_FUNCTIONS(DECLARE)
#undef DECLARE
    /* In the order in which binding.py passes them. */
    object *none, *dict, *ndarray, *empty, *dtype_attribute, *refuse;
} interpreter;

/* Written once, before any stream exists. A host that is not Python never touches it. */
extern interpreter python;

void find_interpreter(void *(*find)(const char *name), object *objects);

#endif
