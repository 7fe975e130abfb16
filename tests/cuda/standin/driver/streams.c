/* Streams, capture and graphs. Work is done as late as the rules allow: when its own stream is waited for. */
#include <pthread.h>

#include "driver.h"

typedef enum { GLOBAL, THREAD_LOCAL, RELAXED } capture_mode;

struct stream {
    object base;
    work_list pending, captured;
    bool is_capturing, is_invalidated;
    capture_mode mode;
    pthread_t capturer;
};

typedef struct {
    object base;
    work_list work;
} graph;

static status check_stream(const stream *stream) {
    if (!stream) return breach(INVALID_HANDLE, "the default stream would wait for the caller's own work");
    return check_handle(stream, STREAM);
}

static status invalidate(stream *stream, const char *reason) {
    stream->is_invalidated = true;
    return breach(CAPTURE_UNSUPPORTED, "%s", reason);
}

status forbid_during_capture(void) {
    for (object *object = first_object(STREAM); object; object = object->next) {
        stream *other = (stream *)object;
        if (!object->is_live || !other->is_capturing || other->mode == RELAXED) continue;
        if (other->mode == GLOBAL || pthread_equal(other->capturer, pthread_self()))
            return invalidate(other, "not allowed during a capture");
    }
    return SUCCESS;
}

static status capture(stream *stream, const work *item) {
    if (stream->is_invalidated) return CAPTURE_INVALIDATED;
    bool is_copy = item->kind == UPLOAD || item->kind == DOWNLOAD;
    if (is_copy && !item->is_pinned) return invalidate(stream, "a copy with pageable memory cannot be captured");
    append(&stream->captured, item);
    return SUCCESS;
}

status submit(stream *stream, work *item) {
    TRY(check_stream(stream));
    if (stream->is_capturing) return capture(stream, item);
    /* The driver stages pageable memory before it returns. It reads pinned memory only when the copy's turn comes. */
    if (item->kind == UPLOAD && !item->is_pinned) item->host = memcpy(malloc(item->bytes + 1), item->host, item->bytes);
    if (item->kind == LAUNCH) count("kernel_launches", 1);
    count_work(item);
    append(&stream->pending, item);
    return SUCCESS;
}

EXPORT status cuStreamCreate(stream **made, unsigned flags) {
    ENTER(NEEDS_SOUND_CONTEXT);
    if (flags > 1) return breach(INVALID_VALUE, "a flag is unknown");
    *made = make_object(STREAM, sizeof **made);
    return SUCCESS;
}

/* Its work is still done. */
EXPORT status cuStreamDestroy_v2(stream *stream) {
    ENTER(NEEDS_CONTEXT);
    TRY(check_stream(stream));
    if (stream->is_capturing) breach(SUCCESS, "the stream's capture was never ended");
    finish(&stream->pending, stream->base.owner);
    stream->base.is_live = false;
    return SUCCESS;
}

EXPORT status cuStreamSynchronize(stream *stream) {
    ENTER(NEEDS_SOUND_CONTEXT);
    TRY(check_stream(stream));
    if (stream->is_capturing) return invalidate(stream, "a stream cannot be waited for during its capture");
    TRY(forbid_during_capture());
    count("waits", 1);
    return finish(&stream->pending, stream->base.owner);
}

EXPORT status cuStreamBeginCapture_v2(stream *stream, capture_mode mode) {
    ENTER(NEEDS_SOUND_CONTEXT);
    TRY(check_stream(stream));
    if (mode > RELAXED) return breach(INVALID_VALUE, "the mode is unknown");
    if (stream->is_capturing) return breach(ILLEGAL_STATE, "the stream is already capturing");
    stream->is_capturing = true;
    stream->is_invalidated = false;
    stream->mode = mode;
    stream->capturer = pthread_self();
    return SUCCESS;
}

EXPORT status cuStreamEndCapture(stream *stream, graph **made) {
    ENTER(NEEDS_CONTEXT);
    TRY(check_stream(stream));
    if (!stream->is_capturing) return breach(ILLEGAL_STATE, "the stream is not capturing");
    if (stream->mode != RELAXED && !pthread_equal(stream->capturer, pthread_self()))
        return breach(CAPTURE_WRONG_THREAD, "another thread began the capture");
    work_list captured = stream->captured;
    stream->captured = (work_list){0};
    stream->is_capturing = false;
    if (stream->is_invalidated) {
        free(captured.items);
        *made = NULL;
        return CAPTURE_INVALIDATED;
    }
    *made = make_object(GRAPH, sizeof **made);
    (*made)->work = captured;
    return SUCCESS;
}

EXPORT status cuGraphInstantiateWithFlags(graph **made, const graph *original, unsigned long long flags) {
    ENTER(NEEDS_SOUND_CONTEXT);
    TRY(check_handle(original, GRAPH));
    if (flags) return breach(INVALID_VALUE, "the stand-in takes no flags");
    *made = make_object(EXECUTABLE_GRAPH, sizeof **made);
    for (size_t number = 0; number < original->work.count; number++)
        append(&(*made)->work, &original->work.items[number]);
    count("graphs_instantiated", 1);
    return SUCCESS;
}

EXPORT status cuGraphLaunch(const graph *graph, stream *stream) {
    ENTER(NEEDS_SOUND_CONTEXT);
    TRY(check_handle(graph, EXECUTABLE_GRAPH));
    TRY(check_stream(stream));
    if (stream->is_capturing) return invalidate(stream, "a graph's launch cannot be captured");
    count("graph_launches", 1);
    for (size_t number = 0; number < graph->work.count; number++) {
        count_work(&graph->work.items[number]);
        append(&stream->pending, &graph->work.items[number]);
    }
    return SUCCESS;
}

static status destroy_graph(graph *graph, kind kind) {
    TRY(check_handle(graph, kind));
    free(graph->work.items);
    graph->base.is_live = false;
    return SUCCESS;
}

EXPORT status cuGraphDestroy(graph *graph) {
    ENTER(NEEDS_CONTEXT);
    return destroy_graph(graph, GRAPH);
}

EXPORT status cuGraphExecDestroy(graph *graph) {
    ENTER(NEEDS_CONTEXT);
    return destroy_graph(graph, EXECUTABLE_GRAPH);
}
