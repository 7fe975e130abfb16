#include "ports.h"

#include <stdlib.h>

#include "../core/checks.h"
#include "../core/copies.h"
#include "../core/entries.h"
#include "../core/push.h"
#include "../core/stream.h"

enum { ADDRESS, NAMES, DTYPES, CONVERT };

static const char CAPSULE_NAME[] = "ringlet";

static void destroy_port(object *capsule) {
    port *self = python.PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    python.Py_DecRef(self->description);
    free(self);
}

static bool is_plain(const port *self) { return self->context->entry->signature.kind == RINGLET_PLAIN; }

static int32_t only_input_of(const ringlet_entry *entry) {
    int32_t found = -1;
    EACH_ARGUMENT (entry, index, RINGLET_INPUT) {
        if (found >= 0) return -1;
        found = index;
    }
    return found;
}

object *new_port(object *description) {
    ringlet_context *context = python.PyLong_AsVoidPtr(python.PyTuple_GetItem(description, ADDRESS));
    int32_t count = context->entry->signature.argument_count;
    port *self = calloc(1, sizeof *self + (size_t)count * (sizeof *self->arguments + sizeof *self->pointers));
    if (!self) return python.PyErr_NoMemory();
    self->context = context;
    self->description = description;
    self->convert = python.PyTuple_GetItem(description, CONVERT);
    self->only_input = is_plain(self) ? -1 : only_input_of(context->entry);
    self->pointers = (ringlet_tensor **)&self->arguments[count];
    for (int32_t index = 0; index < count; index++) {
        self->arguments[index].name = python.PyTuple_GetItem(python.PyTuple_GetItem(description, NAMES), index);
        self->arguments[index].dtype = python.PyTuple_GetItem(python.PyTuple_GetItem(description, DTYPES), index);
    }
    object *capsule = python.PyCapsule_New(self, CAPSULE_NAME, destroy_port);
    if (capsule)
        python.Py_IncRef(description);
    else
        free(self);
    return capsule;
}

object *refuse(const ringlet_error *error, ptrdiff_t position) {
    return python.PyObject_CallFunction(python.refuse, "iyn", (int)error->status, error->message, position);
}

port *port_of(object *capsule, ptrdiff_t position) {
    if (capsule != python.none) return python.PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    ringlet_error error;
    fail(&error, RINGLET_BAD_ORDER, "the stream is closed; make another with `program.stream()`");
    refuse(&error, position);
    return NULL;
}

/* Inputs. A chunk of arrays of the right types is taken as it is. Python converts any other, or says what is wrong. */

static bool has_type(object *value, object *type) {
    object *own = python.PyObject_Type(value);
    python.Py_DecRef(own);
    return own == type;
}

static bool is_array_of(object *value, object *dtype) {
    if (!has_type(value, python.ndarray)) return false;
    object *own = python.PyObject_GetAttr(value, python.dtype_attribute);
    python.Py_DecRef(own);
    return own == dtype;
}

static void release_arrays(port *self) {
    for (int32_t index = 0; index < self->context->entry->signature.argument_count; index++) {
        if (self->arguments[index].array) python.Py_DecRef(self->arguments[index].array);
        self->arguments[index].array = NULL;
        self->pointers[index] = NULL;
    }
}

/* Generated code needs that of booleans, and NumPy does not. It looks at the part that begins at `start`. */
static bool holds_only_0_and_1(const ringlet_tensor *tensor, const unsigned char *start, int32_t axis) {
    if (axis == tensor->rank) return *start <= 1;
    int64_t places = tensor->strides[axis] ? tensor->shape[axis] : 1; /* a broadcast axis repeats one part */
    for (int64_t place = 0; place < places; place++) {
        const unsigned char *part = start + place * tensor->strides[axis];
        if (axis == tensor->rank - 1 ? *part > 1 : !holds_only_0_and_1(tensor, part, axis + 1)) return false;
    }
    return true;
}

/* False, without an exception, if the array must be converted. */
static bool take_array(port *self, int32_t index, object *array) {
    port_argument *argument = &self->arguments[index];
    python_buffer buffer;
    if (!is_array_of(array, argument->dtype)) return false;
    if (python.PyObject_GetBuffer(array, &buffer, BUFFER_WITH_STRIDES)) {
        python.PyErr_Clear();
        return false;
    }
    bool fits = buffer.rank <= RINGLET_MAX_RANK, is_empty = false;
    ringlet_tensor *tensor = &argument->tensor;
    tensor->data = buffer.data;
    tensor->type = argument_at(self->context, index)->type;
    tensor->rank = buffer.rank;
    for (int32_t axis = 0; fits && axis < buffer.rank; axis++) {
        tensor->shape[axis] = buffer.shape[axis];
        tensor->strides[axis] = buffer.strides[axis];
        is_empty |= !buffer.shape[axis];
    }
    python.Py_IncRef(array);
    python.PyBuffer_Release(&buffer);
    argument->array = array;
    self->pointers[index] = tensor;
    if (!fits || (is_plain(self) && check_dense("", tensor, NULL))) return false;
    return tensor->type != RINGLET_BOOL || is_empty || holds_only_0_and_1(tensor, tensor->data, 0);
}

/* The same for a whole chunk. */
static bool take_arrays(port *self, object *chunk) {
    const ringlet_entry *entry = self->context->entry;
    if (!has_type(chunk, python.dict)) return self->only_input >= 0 && take_array(self, self->only_input, chunk);
    ptrdiff_t unknown = python.PyDict_Size(chunk);
    for (int32_t index = 0; index < entry->signature.argument_count; index++) {
        if (!is_given(entry, index)) continue;
        object *array = python.PyDict_GetItem(chunk, self->arguments[index].name);
        if (!array && is_plain(self)) return false; /* a call needs them all */
        if (!array) continue;
        if (!take_array(self, index, array)) return false;
        unknown--;
    }
    return !unknown;
}

static bool take_chunk(port *self, object *chunk, ptrdiff_t position) {
    if (take_arrays(self, chunk)) return true;
    release_arrays(self);
    object *converted = python.PyObject_CallFunction(self->convert, "On", chunk, position);
    if (!converted) return false;
    bool is_taken = take_arrays(self, converted);
    python.Py_DecRef(converted);
    if (!is_taken) python.PyErr_NoMemory(); /* nothing else can be wrong with what `convert` gave */
    return is_taken;
}

bool stage_argument(port *self, int32_t index, void *memory) {
    const ringlet_procedure *single = &self->context->entry->single;
    bool is_staged = is_plain(self) || single->arguments[index].offset >= single->input_bytes;
    if (is_staged) self->arguments[index].staging = memory;
    return is_staged;
}

bool prepare_step(port *self, ptrdiff_t position) {
    ringlet_context *context = self->context;
    EACH_ARGUMENT (context->entry, index, RINGLET_INPUT) {
        void *memory = self->arguments[index].staging;
        if (!memory) continue;
        ringlet_tensor hop = ringlet_dense(argument_at(context, index), memory, frames_per_step(context->entry, index));
        ringlet_tensor own = own_tensor(context, index, context->single.phase);
        copy_tensor(&own, &hop);
    }
    ringlet_error error;
    return plan_step(context, &error) == RINGLET_OK || refuse(&error, position);
}

/* Outputs */

static object *new_shape(const ringlet_tensor *tensor) {
    object *shape = python.PyTuple_New(tensor->rank);
    for (int32_t axis = 0; shape && axis < tensor->rank; axis++) {
        object *size = python.PyLong_FromLongLong(tensor->shape[axis]);
        if (size) {
            python.PyTuple_SetItem(shape, axis, size);
            continue;
        }
        python.Py_DecRef(shape);
        return NULL;
    }
    return shape;
}

/* Points the tensor to the new array's memory. */
static object *new_array(ringlet_tensor *tensor, object *dtype) {
    object *shape = new_shape(tensor);
    if (!shape) return NULL;
    object *array = python.PyObject_CallFunctionObjArgs(python.empty, shape, dtype, NULL);
    python.Py_DecRef(shape);
    if (!array || !ringlet_dense_bytes(tensor)) return array;
    python_buffer buffer;
    if (python.PyObject_GetBuffer(array, &buffer, BUFFER_SIMPLE)) {
        python.Py_DecRef(array);
        return NULL;
    }
    tensor->data = buffer.data;
    python.PyBuffer_Release(&buffer);
    return array;
}

static ringlet_status add_output(port *self, int32_t index, ringlet_tensor tensor, object *results,
                                 ringlet_error *error) {
    port_argument *argument = &self->arguments[index];
    argument->tensor = tensor;
    self->pointers[index] = &argument->tensor;
    object *array = new_array(&argument->tensor, argument->dtype);
    bool is_added = array && python.PyDict_SetItem(results, argument->name, array) == 0;
    if (array) python.Py_DecRef(array);
    if (is_added) return RINGLET_OK;
    python.PyErr_Clear();
    return fail(error, RINGLET_NO_MEMORY, "there is not enough memory for the %zu bytes of '%s'; pass less at a time",
                ringlet_dense_bytes(&argument->tensor), argument_at(self->context, index)->name);
}

object *prepare_port(port *self, object *chunk, ptrdiff_t position) {
    if (chunk && !take_chunk(self, chunk, position)) return NULL;
    ringlet_error error;
    if ((chunk ? plan_push : plan_flush)(self->context, self->pointers, &error)) return refuse(&error, position);
    object *results = python.PyDict_New();
    if (!results) return NULL;
    EACH_ARGUMENT (self->context->entry, index, RINGLET_OUTPUT) {
        ringlet_tensor tensor = planned_output(self->context, index, NULL);
        if (!is_due(self->context, index)) { /* empty, so that joining along the first axis works */
            tensor.rank = (int32_t)greatest(tensor.rank, 1);
            tensor.shape[0] = 0;
        }
        if (add_output(self, index, tensor, results, &error) == RINGLET_OK) continue;
        python.Py_DecRef(results);
        return refuse(&error, position);
    }
    return results;
}

static ringlet_status run_plain(port *self, object *results, ringlet_error *error) {
    ringlet_context *context = self->context;
    EACH_ARGUMENT (context->entry, index, RINGLET_OUTPUT) {
        port_argument *output = &self->arguments[index];
        output->tensor = ringlet_dense(argument_at(context, index), output->staging, 0);
        self->pointers[index] = &output->tensor;
        if (!output->staging) {
            if (add_output(self, index, output->tensor, results, error)) return RINGLET_NO_MEMORY;
        } else if (python.PyDict_SetItem(results, output->name, python.none)) { /* holds its place in the order */
            python.PyErr_Clear();
            return fail(error, RINGLET_NO_MEMORY, "there is not enough memory for the results");
        }
    }
    void *thread = python.PyEval_SaveThread();
    ringlet_status status = ringlet_execute(context, self->pointers, error);
    python.PyEval_RestoreThread(thread);
    EACH_ARGUMENT (context->entry, index, RINGLET_OUTPUT) {
        if (status || !self->arguments[index].staging) continue;
        ringlet_tensor real = self->arguments[index].tensor;
        status = add_output(self, index, ringlet_shaped(argument_at(context, index), NULL, real.shape), results, error);
        if (!status) copy_tensor(&self->arguments[index].tensor, &real);
    }
    return status;
}

object *call_port(port *self, object *inputs) {
    object *results = take_chunk(self, inputs, ALONE) ? python.PyDict_New() : NULL;
    ringlet_error error;
    bool has_failed = results && run_plain(self, results, &error);
    release_arrays(self);
    if (!has_failed) return results;
    python.Py_DecRef(results);
    return refuse(&error, ALONE);
}

void leave_port(port *self) {
    release_arrays(self);
    leave(self->context, RINGLET_OK);
}
