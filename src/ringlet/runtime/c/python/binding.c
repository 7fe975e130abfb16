/* The calls that Python makes once a hop or a run, as built-in functions. Each releases the GIL while the program runs.
 *
 * Only binding.py's users call them, with the arguments that are named above each. */
#include <stdlib.h>

#include "../core/group.h"
#include "../core/push.h"
#include "../core/stream.h"
#include "../tools.h"
#include "ports.h"

static object *new_none(void) {
    python.Py_IncRef(python.none);
    return python.none;
}

/* (description) */
static object *open_port(object *unused, object *const *arguments, ptrdiff_t count) {
    (void)unused, (void)count;
    return new_port(arguments[0]);
}

/* (port, argument's position, address) gives whether the argument will be staged at that address. */
static object *stage(object *unused, object *const *arguments, ptrdiff_t count) {
    (void)unused, (void)count;
    port *self = port_of(arguments[0], ALONE);
    if (!self) return NULL;
    int32_t index = (int32_t)(intptr_t)python.PyLong_AsVoidPtr(arguments[1]);
    return python.PyLong_FromLongLong(stage_argument(self, index, python.PyLong_AsVoidPtr(arguments[2])));
}

static port *enter_port(object *capsule) {
    port *self = port_of(capsule, ALONE);
    ringlet_error error;
    if (!self || enter(self->context, RINGLET_STREAMING, &error) == RINGLET_OK) return self;
    refuse(&error, ALONE);
    return NULL;
}

/* Runs the plan unless `results` is NULL, and leaves the port. */
static object *finish_port(port *self, object *results) {
    ringlet_error error;
    ringlet_status status = RINGLET_OK;
    if (results) {
        void *thread = python.PyEval_SaveThread();
        run_plan(self->context);
        status = finish_steps(self->context, &error);
        python.PyEval_RestoreThread(thread);
    }
    leave_port(self);
    if (!status) return results;
    python.Py_DecRef(results);
    return refuse(&error, ALONE);
}

/* (port) */
static object *step(object *unused, object *const *arguments, ptrdiff_t count) {
    (void)unused, (void)count;
    port *self = enter_port(arguments[0]);
    return self ? finish_port(self, prepare_step(self, ALONE) ? new_none() : NULL) : NULL;
}

/* (port, chunk) pushes, and (port) flushes. */
static object *advance(object *unused, object *const *arguments, ptrdiff_t count) {
    (void)unused;
    port *self = enter_port(arguments[0]);
    return self ? finish_port(self, prepare_port(self, count > 1 ? arguments[1] : NULL, ALONE)) : NULL;
}

/* (port, inputs). No other thread has the port. */
static object *call_plain(object *unused, object *const *arguments, ptrdiff_t count) {
    (void)unused, (void)count;
    return call_port(port_of(arguments[0], ALONE), arguments[1]);
}

/* One call on a group. */
typedef struct {
    ringlet_group *group;
    object *capsules, *chunks, *results; /* lists; the last two are NULL for a step in place */
    ptrdiff_t count, entered;
    port **ports;
    ringlet_context **streams;
} group_call;

static bool plan_member(group_call *call, ptrdiff_t position) {
    port *member = port_of(python.PyList_GetItem(call->capsules, position), position);
    if (!member) return false;
    call->ports[position] = member;
    call->streams[position] = member->context;
    ringlet_error error;
    if (enter_member(call->group, call->streams, (size_t)position, &error)) return refuse(&error, position);
    call->entered++;
    if (!call->chunks) return prepare_step(member, position);
    object *results = prepare_port(member, python.PyList_GetItem(call->chunks, position), position);
    return results && python.PyList_SetItem(call->results, position, results) == 0;
}

static bool run_members(group_call *call) {
    for (ptrdiff_t position = 0; position < call->count; position++)
        if (!plan_member(call, position)) return false;
    ringlet_error error;
    void *thread = python.PyEval_SaveThread();
    ringlet_status status = run_plans(call->group, call->streams, (size_t)call->count, &error);
    python.PyEval_RestoreThread(thread);
    return status == RINGLET_OK || refuse(&error, ALONE);
}

/* (group's address, ports, chunks) pushes, and without chunks steps. No other thread has the group or the lists. */
static object *advance_group(object *unused, object *const *arguments, ptrdiff_t count) {
    (void)unused;
    group_call call = {.group = python.PyLong_AsVoidPtr(arguments[0]), .capsules = arguments[1]};
    call.count = python.PyList_Size(call.capsules);
    call.chunks = count > 2 ? arguments[2] : NULL;
    call.results = call.chunks ? python.PyList_New(call.count) : new_none();
    if (!call.results) return NULL;
    call.ports = calloc((size_t)call.count + 1, sizeof *call.ports);
    call.streams = calloc((size_t)call.count + 1, sizeof *call.streams);
    bool has_run = call.ports && call.streams ? run_members(&call) : python.PyErr_NoMemory() != NULL;
    for (ptrdiff_t position = 0; position < call.entered; position++) leave_port(call.ports[position]);
    free(call.ports);
    free(call.streams);
    if (has_run) return call.results;
    python.Py_DecRef(call.results);
    return NULL;
}

void *ringlet_tool_bind(void *(*find)(const char *name), void *objects) {
    static const python_method methods[] = {{"open_port", open_port, FAST_CALL, NULL},
                                            {"stage", stage, FAST_CALL, NULL},
                                            {"step", step, FAST_CALL, NULL},
                                            {"advance", advance, FAST_CALL, NULL},
                                            {"advance_group", advance_group, FAST_CALL, NULL},
                                            {"call", call_plain, FAST_CALL, NULL}};
    ptrdiff_t count = sizeof methods / sizeof *methods;
    find_interpreter(find, objects);
    object *functions = python.PyTuple_New(count);
    for (ptrdiff_t number = 0; functions && number < count; number++) {
        object *function = python.PyCFunction_NewEx(&methods[number], NULL, NULL);
        if (function) {
            python.PyTuple_SetItem(functions, number, function);
            continue;
        }
        python.Py_DecRef(functions);
        return NULL;
    }
    return functions;
}
