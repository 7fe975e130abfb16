/* Copies, fills and launches: checked when they are submitted, and again when they are done. */
#include "driver.h"

void append(work_list *list, const work *item) {
    list->items = realloc(list->items, (list->count + 1) * sizeof *item);
    list->items[list->count++] = *item;
}

void count_work(const work *item) {
    long long bytes = (long long)item->bytes;
    if (item->kind == UPLOAD) count(item->is_pinned ? "pinned_bytes_uploaded" : "pageable_bytes_uploaded", bytes);
    if (item->kind == DOWNLOAD) count(item->is_pinned ? "pinned_bytes_downloaded" : "pageable_bytes_downloaded", bytes);
    if (item->kind == DEVICE_COPY) count("device_bytes_copied", bytes);
    if (item->kind == UPLOAD || item->kind == DOWNLOAD || item->kind == DEVICE_COPY) count("copies", 1);
    if (item->kind == LAUNCH) count("kernels", 1);
}

static status perform(const work *item) {
    if (item->kind == LAUNCH) {
        const function *function = item->launch.function;
        if (!function->base.is_live) return breach(LAUNCH_FAILED, "%s was unloaded before it ran", function->name);
        return run_grid(&item->launch);
    }
    char *device = device_bytes(item->device, item->bytes);
    const char *source = item->kind == DEVICE_COPY ? device_bytes(item->source, item->bytes) : device;
    if (!device || !source) return breach(ILLEGAL_ADDRESS, "device memory was freed before the work on it was done");
    if (item->is_pinned && classify_host(item->host, item->bytes) != PINNED)
        return breach(ILLEGAL_ADDRESS, "pinned memory was freed before the work on it was done");
    if (item->kind == UPLOAD) memcpy(device, item->host, item->bytes);
    if (item->kind == DOWNLOAD) memcpy(item->host, device, item->bytes);
    if (item->kind == DEVICE_COPY) memcpy(device, source, item->bytes);
    if (item->kind == FILL) memset(device, item->value, item->bytes);
    return SUCCESS;
}

status finish(work_list *list, context *owner) {
    for (const work *item = list->items; item < list->items + list->count; item++) {
        if (!owner->fault) owner->fault = perform(item);
        if (item->kind == UPLOAD && !item->is_pinned) free(item->host);
    }
    free(list->items);
    *list = (work_list){0};
    return owner->fault;
}

static status submit_transfer(stream *stream, work item) {
    if (!device_bytes(item.device, item.bytes))
        return breach(INVALID_VALUE, "%zu bytes are not all inside live device memory", item.bytes);
    if (item.kind == UPLOAD || item.kind == DOWNLOAD) {
        host_memory host = classify_host(item.host, item.bytes);
        if (host == FORBIDDEN) return breach(INVALID_VALUE, "%zu bytes are not all inside host memory", item.bytes);
        item.is_pinned = host == PINNED;
    }
    return submit(stream, &item);
}

EXPORT status cuMemcpyHtoDAsync_v2(address device, void *host, size_t bytes, stream *stream) {
    ENTER(NEEDS_SOUND_CONTEXT);
    return submit_transfer(stream, (work){.kind = UPLOAD, .device = device, .host = host, .bytes = bytes});
}

EXPORT status cuMemcpyDtoHAsync_v2(void *host, address device, size_t bytes, stream *stream) {
    ENTER(NEEDS_SOUND_CONTEXT);
    return submit_transfer(stream, (work){.kind = DOWNLOAD, .device = device, .host = host, .bytes = bytes});
}

EXPORT status cuMemcpyDtoDAsync_v2(address device, address source, size_t bytes, stream *stream) {
    ENTER(NEEDS_SOUND_CONTEXT);
    if (!device_bytes(source, bytes))
        return breach(INVALID_VALUE, "%zu bytes are not all inside live device memory", bytes);
    if (device < source + bytes && source < device + bytes) return breach(INVALID_VALUE, "the two ranges overlap");
    return submit_transfer(stream, (work){.kind = DEVICE_COPY, .device = device, .source = source, .bytes = bytes});
}

EXPORT status cuMemsetD8Async(address device, unsigned char value, size_t bytes, stream *stream) {
    ENTER(NEEDS_SOUND_CONTEXT);
    return submit_transfer(stream, (work){.kind = FILL, .device = device, .value = value, .bytes = bytes});
}

EXPORT status cuLaunchKernel(const function *function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                             unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                             stream *stream, void **arguments, void **extra) {
    ENTER(NEEDS_SOUND_CONTEXT);
    TRY(check_handle(function, FUNCTION));
    const standin_kernel *kernel = function->kernel;
    if (blocks_y != 1 || blocks_z != 1 || threads_y != 1 || threads_z != 1 || shared_bytes || extra)
        return breach(INVALID_VALUE, "the stand-in has one dimension, no dynamic shared memory and no `extra`");
    if (!blocks || blocks > INT32_MAX) return breach(INVALID_VALUE, "%s has %u blocks", function->name, blocks);
    if (!threads || threads > MOST_THREADS || threads > kernel->most_threads)
        return breach(INVALID_VALUE, "%s cannot have %u threads in a block", function->name, threads);
    if (kernel->shared_end - kernel->shared_start > MOST_SHARED_BYTES)
        return breach(INVALID_VALUE, "%s has more than 48 KB of shared memory", function->name);
    if (kernel->parameter_count && !arguments) return breach(INVALID_VALUE, "%s needs arguments", function->name);
    work item = {.kind = LAUNCH, .launch = {.function = function, .blocks = blocks, .threads = threads}};
    for (unsigned number = 0; number < kernel->parameter_count; number++)
        memcpy(&item.launch.arguments[number], arguments[number], kernel->parameters[number].bytes);
    return submit(stream, &item);
}
