#include "driver.h"

static const char *const NAMES[KINDS] = {"context",  "device memory", "pinned memory", "module",
                                         "function", "stream",        "graph",         "executable graph"};
static object *objects[KINDS];

void *make_object(kind kind, size_t bytes) {
    object *made = calloc(1, bytes);
    *made = (object){.next = objects[kind], .owner = current_context(), .kind = kind, .is_live = true};
    objects[kind] = made;
    return made;
}

object *first_object(kind kind) { return objects[kind]; }

status check_handle(const void *handle, kind kind) {
    const object *found = objects[kind];
    while (found && found != handle) found = found->next;
    status invalid = kind == CONTEXT ? INVALID_CONTEXT : INVALID_HANDLE;
    if (!found) return breach(invalid, "the handle is of no %s", NAMES[kind]);
    if (!found->is_live) return breach(invalid, "the %s was destroyed", NAMES[kind]);
    if (kind != CONTEXT && found->owner != current_context())
        return breach(invalid, "the %s belongs to another context", NAMES[kind]);
    return SUCCESS;
}

/* A function goes with its module, so it never leaks by itself. */
static bool can_leak(const object *object) { return object->is_live && object->kind != FUNCTION; }

void abandon_objects(const context *owner) {
    for (kind kind = DEVICE_MEMORY; kind < KINDS; kind++)
        for (object *object = objects[kind]; object; object = object->next) {
            if (object->owner != owner) continue;
            if (can_leak(object) && !owner->fault) breach(SUCCESS, "leaked: %s", NAMES[kind]);
            object->is_live = false;
        }
}

/* The name of a kind of object and how many are live, or NULL after the last kind. */
EXPORT const char *standin_live(kind kind, long long *total) {
    __attribute__((cleanup(unlock))) int held = lock(__func__);
    if (kind >= KINDS) return NULL;
    *total = 0;
    for (const object *object = objects[kind]; object; object = object->next) *total += can_leak(object);
    return NAMES[kind];
}
