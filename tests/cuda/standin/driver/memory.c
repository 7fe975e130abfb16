/* Device memory and pinned memory. A device address points into pages that nothing may touch; the bytes are elsewhere,
 * between guards. No address is ever used twice. */
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

enum { ALIGNMENT = 256, GUARD_BYTES = 16 << 20, MARGIN = 0xFE, DEVICE_MAP = 2 };

typedef struct {
    object base;
    address start; /* as the caller knows it */
    size_t bytes;
    char *pages, *contents;
    size_t page_bytes;
    bool is_mapped; /* pinned memory that kernels may reach */
} allocation;

static size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

static char *reserve(void *where, size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (where ? MAP_FIXED : 0);
    char *pages = mmap(where, bytes, PROT_NONE, flags, -1, 0);
    if (pages == MAP_FAILED) abort();
    return pages;
}

/* The contents end as near to the guard as their alignment allows; the margin is what lies between. */
static allocation *allocate(kind kind, size_t bytes) {
    allocation *made = make_object(kind, sizeof *made);
    made->bytes = bytes;
    made->page_bytes = round_up(bytes, (size_t)getpagesize());
    made->pages = reserve(NULL, made->page_bytes + 2 * GUARD_BYTES) + GUARD_BYTES;
    made->contents = made->pages + made->page_bytes - round_up(bytes, ALIGNMENT);
    made->start = (address)(kind == PINNED_MEMORY ? made->contents : reserve(NULL, bytes + GUARD_BYTES));
    if (mprotect(made->pages, made->page_bytes, PROT_READ | PROT_WRITE)) abort();
    memset(made->pages, JUNK, made->page_bytes);
    memset(made->contents + bytes, MARGIN, round_up(bytes, ALIGNMENT) - bytes);
    return made;
}

/* It may have been freed. */
static allocation *around(address inside, kind kind) {
    for (object *object = first_object(kind); object; object = object->next) {
        allocation *found = (allocation *)object;
        if (inside >= found->start && inside - found->start <= found->bytes) return found;
    }
    return NULL;
}

static bool holds(const allocation *found, address start, size_t bytes) {
    return found && found->base.is_live && bytes <= found->bytes - (start - found->start);
}

static status release(address start, kind kind) {
    TRY(forbid_during_capture());
    allocation *found = around(start, kind);
    if (!found || found->start != start) return breach(INVALID_VALUE, "no allocation starts at this address");
    if (!found->base.is_live) return breach(INVALID_VALUE, "the memory was already freed");
    TRY(check_handle(found, kind));
    reserve(found->pages, found->page_bytes);
    found->base.is_live = false;
    count(kind == DEVICE_MEMORY ? "bytes_freed" : "pinned_bytes_freed", (long long)found->bytes);
    return SUCCESS;
}

static size_t bytes_in_use(void) {
    size_t total = 0;
    for (const object *object = first_object(DEVICE_MEMORY); object; object = object->next)
        if (object->is_live) total += ((const allocation *)object)->bytes;
    return total;
}

char *device_bytes(address start, size_t bytes) {
    const allocation *found = around(start, DEVICE_MEMORY);
    return holds(found, start, bytes) ? found->contents + (start - found->start) : NULL;
}

host_memory classify_host(const void *start, size_t bytes) {
    const allocation *found = around((address)start, PINNED_MEMORY);
    if (found) return holds(found, (address)start, bytes) ? PINNED : FORBIDDEN;
    return !start || around((address)start, DEVICE_MEMORY) ? FORBIDDEN : PAGEABLE;
}

address kernel_pointer(address given) {
    const allocation *pinned = around(given, PINNED_MEMORY);
    if (holds(pinned, given, 0) && pinned->is_mapped) return given;
    return (address)device_bytes(given, 0);
}

bool is_margin_intact(address inside) {
    const allocation *found = around(inside, DEVICE_MEMORY);
    if (!found) found = around(inside, PINNED_MEMORY);
    if (!holds(found, inside, 0)) return true;
    for (size_t at = found->bytes; at % ALIGNMENT; at++)
        if ((unsigned char)found->contents[at] != MARGIN) return false;
    return true;
}

EXPORT status cuMemAlloc_v2(address *start, size_t bytes) {
    ENTER(NEEDS_SOUND_CONTEXT);
    TRY(forbid_during_capture());
    if (!bytes) return breach(INVALID_VALUE, "the size is 0");
    size_t capacity = (size_t)setting("CUDA_STANDIN_MEMORY", 4LL << 30);
    if (bytes > capacity - bytes_in_use()) return OUT_OF_MEMORY;
    *start = allocate(DEVICE_MEMORY, bytes)->start;
    count("bytes_allocated", (long long)bytes);
    return SUCCESS;
}

EXPORT status cuMemFree_v2(address start) {
    ENTER(NEEDS_CONTEXT);
    return release(start, DEVICE_MEMORY);
}

EXPORT status cuMemHostAlloc(void **start, size_t bytes, unsigned flags) {
    ENTER(NEEDS_SOUND_CONTEXT);
    TRY(forbid_during_capture());
    if (!bytes || flags > 7) return breach(INVALID_VALUE, "the size is 0, or a flag is unknown");
    allocation *made = allocate(PINNED_MEMORY, bytes);
    made->is_mapped = flags & DEVICE_MAP;
    *start = made->contents;
    count("pinned_bytes_allocated", (long long)bytes);
    return SUCCESS;
}

EXPORT status cuMemHostGetDevicePointer_v2(address *mapped, void *host, unsigned flags) {
    ENTER(NEEDS_SOUND_CONTEXT);
    if (flags) return breach(INVALID_VALUE, "the flags must be 0");
    const allocation *found = around((address)host, PINNED_MEMORY);
    if (!holds(found, (address)host, 1) || !found->is_mapped)
        return breach(INVALID_VALUE, "the memory was not allocated with CU_MEMHOSTALLOC_DEVICEMAP");
    *mapped = (address)host;
    return SUCCESS;
}

EXPORT status cuMemFreeHost(void *start) {
    ENTER(NEEDS_CONTEXT);
    return release((address)start, PINNED_MEMORY);
}
