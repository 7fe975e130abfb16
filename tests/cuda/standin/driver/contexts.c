/* The primary context, contexts that a caller makes for itself, and each thread's stack of them. */
#include "driver.h"

enum { DEEPEST_STACK = 64 };
static _Thread_local context *stack[DEEPEST_STACK];
static _Thread_local int depth;
static context *primary;

context *current_context(void) { return depth ? stack[depth - 1] : NULL; }

static status push(context *pushed) {
    if (depth == DEEPEST_STACK) return breach(INVALID_VALUE, "contexts are pushed and never popped");
    stack[depth++] = pushed;
    return SUCCESS;
}

static void destroy(context *doomed) {
    abandon_objects(doomed);
    doomed->base.is_live = false;
    doomed->fault = SUCCESS;
}

EXPORT status cuDevicePrimaryCtxRetain(context **retained, int device) {
    ENTER(NEEDS_INIT);
    if (device) return breach(INVALID_DEVICE, "there is no device %d", device);
    if (!primary) primary = make_object(CONTEXT, sizeof *primary);
    primary->base.is_live = true;
    primary->users++;
    *retained = primary;
    return SUCCESS;
}

EXPORT status cuDevicePrimaryCtxRelease_v2(int device) {
    ENTER(NEEDS_INIT);
    if (device) return breach(INVALID_DEVICE, "there is no device %d", device);
    if (!primary || !primary->users) return breach(INVALID_CONTEXT, "the primary context is not retained");
    if (!--primary->users) destroy(primary);
    return SUCCESS;
}

EXPORT status cuCtxCreate_v2(context **made, unsigned flags, int device) {
    ENTER(NEEDS_INIT);
    (void)flags;
    if (device) return breach(INVALID_DEVICE, "there is no device %d", device);
    *made = make_object(CONTEXT, sizeof **made);
    return push(*made);
}

EXPORT status cuCtxDestroy_v2(context *doomed) {
    ENTER(NEEDS_INIT);
    TRY(check_handle(doomed, CONTEXT));
    if (doomed == primary) return breach(INVALID_CONTEXT, "the primary context is released, not destroyed");
    if (doomed == current_context()) depth--;
    destroy(doomed);
    return SUCCESS;
}

EXPORT status cuCtxPushCurrent_v2(context *pushed) {
    ENTER(NEEDS_INIT);
    TRY(check_handle(pushed, CONTEXT));
    return push(pushed);
}

EXPORT status cuCtxPopCurrent_v2(context **popped) {
    ENTER(NEEDS_INIT);
    if (!depth) return breach(INVALID_CONTEXT, "this thread has no current context");
    if (popped) *popped = current_context();
    depth--;
    return SUCCESS;
}

EXPORT status cuCtxGetCurrent(context **current) {
    ENTER(NEEDS_INIT);
    *current = current_context();
    return SUCCESS;
}

/* Replaces the top of the stack. NULL pops it. */
EXPORT status cuCtxSetCurrent(context *chosen) {
    ENTER(NEEDS_INIT);
    if (chosen) TRY(check_handle(chosen, CONTEXT));
    if (depth) depth--;
    return chosen ? push(chosen) : SUCCESS;
}
