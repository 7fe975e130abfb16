/* Runs a loop that data ends. kernels/loop_routine.py describes its arguments and its result. */
#ifndef RINGLET_LOOPS_H
#define RINGLET_LOOPS_H

/* A state lies by turns at its `offset` in the result and at `spare` in the scratch. Rows follow each other. */
typedef struct {
    i64 offset, spare, bytes;
} loop_part;

typedef struct {
    int state_count, outside_count, row_count;
    i64 most_iterations;
    i64 poll_mask; /* the host is asked whether to stop after each iteration whose number has all these bits */
} loop_plan;

typedef struct {
    i64 number;
    u8 goes_on, fits;
} loop_progress;

/* `arguments` has room for all of the body's, and starts with the initial states and the values from outside. */
INLINE void run_loop(ringlet_call *call, void (*body)(ringlet_call *), loop_plan plan, const loop_part *parts,
                     i64 trips, void **arguments, loop_progress *now, char *result, char *scratch) {
    i64 number = 0;
    now->goes_on = call->fault != RINGLET_FAULT_STOPPED;
    void **own = arguments + plan.state_count + plan.outside_count, **outputs = own + 3;
    own[0] = &now->number;
    own[1] = &now->goes_on;
    own[2] = &now->fits;
    ringlet_call inner = *call;
    inner.memory = scratch;
    inner.arguments = arguments;
    inner.edge = inner.fault = 0;
    for (; now->goes_on && number < trips && !inner.fault; number++) {
        if (number == plan.most_iterations) {
            inner.fault = plan.row_count ? RINGLET_FAULT_LOOP_SIZE : RINGLET_FAULT_ENDLESS;
            break;
        }
        for (int at = 0; at < plan.state_count; at++)
            outputs[at] = number & 1 ? scratch + parts[at].spare : result + parts[at].offset;
        for (int at = plan.state_count; at < plan.state_count + plan.row_count; at++)
            outputs[at] = result + parts[at].offset + number * parts[at].bytes;
        now->number = number;
        body(&inner);
        for (int at = 0; at < plan.state_count; at++) arguments[at] = outputs[at];
        if (!now->fits) inner.fault = RINGLET_FAULT_LOOP_SIZE;
        if ((number & plan.poll_mask) == plan.poll_mask && call->must_stop && call->must_stop(call->watcher))
            inner.fault = RINGLET_FAULT_STOPPED;
    }
    memcpy(result, &number, sizeof number);
    for (int at = 0; at < plan.state_count && !(number & 1); at++)
        memcpy(result + parts[at].offset, arguments[at], (size_t)parts[at].bytes);
    if (inner.fault) call->fault = inner.fault;
}

#endif
