/* A port joins a context to Python: it turns arrays into the arguments of a push or a call, and makes the results.
 *
 * All of this needs the GIL. A function that gives NULL or false has raised an exception. */
#ifndef RINGLET_PYTHON_PORTS_H
#define RINGLET_PYTHON_PORTS_H

#include "../core/context.h"
#include "interpreter.h"

#define ALONE (-1) /* in place of a stream's position in a group */

typedef struct {
    object *name, *dtype;
    object *array; /* that `tensor` describes, kept alive while the GIL is released */
    ringlet_tensor tensor;
    void *staging; /* dense; an input is copied from it before each step, and an output after each call. May be NULL */
} port_argument;

/* The arguments belong to whoever has entered the context. */
typedef struct {
    ringlet_context *context;
    object *description; /* keeps alive the context and all that is borrowed here */
    object *convert;
    int32_t only_input; /* which takes a bare array, or -1 if several are streamed */
    ringlet_tensor **pointers;
    port_argument arguments[];
} port;

/* `description` is a tuple: the context's address, each argument's name and dtype, `convert`, and what must last. */
object *new_port(object *description);
/* A closed stream has None for a port. */
port *port_of(object *capsule, ptrdiff_t position);
/* Raises the error, and gives NULL. */
object *refuse(const ringlet_error *error, ptrdiff_t position);

/* Python code may keep its view of an input from step to step, so one that lies in a ring is given a place that stays.
 * An output whose sizes vary is given room for its capacity. False if the argument needs neither. The memory lasts as
 * long as the port. */
bool stage_argument(port *self, int32_t index, void *memory);
/* Plans one step on the hops that are in place or staged. */
bool prepare_step(port *self, ptrdiff_t position);
/* Plans the push of a chunk, or with NULL the flush, and gives the dict of arrays that it will fill. */
object *prepare_port(port *self, object *chunk, ptrdiff_t position);
/* Runs a plain call, and gives the dict of its results. It releases the GIL meanwhile. */
object *call_port(port *self, object *inputs);
/* Lets go of the chunk's arrays and leaves the context. */
void leave_port(port *self);

#endif
