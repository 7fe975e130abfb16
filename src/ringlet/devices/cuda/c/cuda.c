/* The CUDA context, on the driver API. It takes the first GPU; CUDA_VISIBLE_DEVICES decides which that is.
 * Each call pushes the GPU's primary context and pops it again, so the caller's own stays as it was. */
#include <string.h>

#include "grid.h"

enum { NON_BLOCKING = 1, CAPTURE_THREAD_LOCAL = 1, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
enum { INVALID_CONTEXT = 201 };
typedef void *handle;
typedef unsigned long long address;

#define FUNCTIONS(X)                                                            \
    X(int, cuInit, (unsigned))                                                  \
    X(int, cuDriverGetVersion, (int *))                                         \
    X(int, cuGetErrorString, (int, const char **))                              \
    X(int, cuDeviceGet, (int *, int))                                           \
    X(int, cuDeviceGetAttribute, (int *, int, int))                             \
    X(int, cuDevicePrimaryCtxRetain, (handle *, int))                           \
    X(int, cuDevicePrimaryCtxRelease_v2, (int))                                 \
    X(int, cuCtxPushCurrent_v2, (handle))                                       \
    X(int, cuCtxPopCurrent_v2, (handle *))                                      \
    X(int, cuModuleLoadData, (handle *, const void *))                          \
    X(int, cuModuleGetFunction, (handle *, handle, const char *))               \
    X(int, cuModuleUnload, (handle))                                            \
    X(int, cuMemAlloc_v2, (address *, size_t))                                  \
    X(int, cuMemFree_v2, (address))                                             \
    X(int, cuMemHostAlloc, (void **, size_t, unsigned))                         \
    X(int, cuMemFreeHost, (void *))                                             \
    X(int, cuStreamCreate, (handle *, unsigned))                                \
    X(int, cuStreamDestroy_v2, (handle))                                        \
    X(int, cuStreamSynchronize, (handle))                                       \
    X(int, cuStreamBeginCapture_v2, (handle, int))                              \
    X(int, cuStreamEndCapture, (handle, handle *))                              \
    X(int, cuGraphInstantiateWithFlags, (handle *, handle, unsigned long long)) \
    X(int, cuGraphLaunch, (handle, handle))                                     \
    X(int, cuGraphDestroy, (handle))                                            \
    X(int, cuGraphExecDestroy, (handle))                                        \
    X(int, cuMemcpyHtoDAsync_v2, (address, const void *, size_t, handle))       \
    X(int, cuMemcpyDtoHAsync_v2, (void *, address, size_t, handle))             \
    X(int, cuLaunchKernel,                                                      \
      (handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, handle, void **, void **))

typedef struct {
    FUNCTIONS(DECLARE_FUNCTION)
    int device;
    handle context;
} cuda;

typedef struct {
    cuda *driver;
    handle stream;
} queue;

/* The binary and the PTX follow. device.py writes this. */
typedef struct {
    uint32_t binary_bytes;
    uint32_t compiler_version; /* of NVRTC, counted like the driver's: 12040 for 12.4 */
} image_header;

static int leave(const cuda *driver, int status) {
    handle popped;
    driver->cuCtxPopCurrent_v2(&popped);
    return status;
}

/* The status of one call of the driver, made in our context. */
#define CALL(driver, function, ...)                                     \
    ((driver)->cuCtxPushCurrent_v2((driver)->context) ? INVALID_CONTEXT \
                                                      : leave(driver, (driver)->function(__VA_ARGS__)))

static const char *status_text(const cuda *driver, int status) {
    const char *text = NULL;
    driver->cuGetErrorString(status, &text);
    return text ? text : "unknown error";
}

static bool succeeded(const cuda *driver, int status, const char *what, ringlet_error *error) {
    return !status ||
           COMPLAIN(error, "%s failed: %s; check the GPU with nvidia-smi", what, status_text(driver, status));
}

static bool find_gpu(cuda *driver, ringlet_error *error) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) return COMPLAIN(error, "libcuda.so.1 is missing; install NVIDIA's driver");
    FUNCTIONS(FIND_FUNCTION)
    int status = driver->cuInit(0);
    if (!status) status = driver->cuDeviceGet(&driver->device, 0);
    if (!status) status = driver->cuDevicePrimaryCtxRetain(&driver->context, driver->device);
    return succeeded(driver, status, "finding a GPU", error);
}

static void *start(const void *code, const char *weights, ringlet_error *error) {
    (void)code, (void)weights;
    cuda *driver = allocate_zeros(sizeof *driver, error);
    if (!driver || find_gpu(driver, error)) return driver;
    free(driver);
    return NULL;
}

static void stop(void *device) {
    cuda *driver = device;
    driver->cuDevicePrimaryCtxRelease_v2(driver->device);
    free(driver);
}

static void explain_refusal(const cuda *driver, int status, image_header image, ringlet_error *error) {
    int ours = (int)image.compiler_version, theirs = 0, major = 0, minor = 0;
    driver->cuDriverGetVersion(&theirs);
    driver->cuDeviceGetAttribute(&major, CAPABILITY_MAJOR, driver->device);
    driver->cuDeviceGetAttribute(&minor, CAPABILITY_MINOR, driver->device);
    (void)COMPLAIN(
        error,
        "loading the kernels failed: %s. NVRTC %d.%d compiled them, and the driver is for CUDA %d.%d; update "
        "the driver, or compile again with NVRTC %d (pip install 'ringlet[%s]') and "
        "RINGLET_CUDA_ARCHITECTURE=%d%d",
        status_text(driver, status), ours / 1000, ours % 1000 / 10, theirs / 1000, theirs % 1000 / 10, theirs / 1000,
        theirs < 13000 ? "cuda12" : "cuda", major, minor);
}

static void unload(void *device, void *loaded) {
    grid_kernels *kernels = loaded;
    if (kernels->module) (void)CALL((cuda *)device, cuModuleUnload, kernels->module);
    free(kernels);
}

static void *load(void *device, const void *code, const char *weights, ringlet_error *error) {
    cuda *driver = device;
    grid_kernels *kernels = new_kernels(code, error);
    if (!kernels) return NULL;
    image_header image;
    memcpy(&image, weights + kernels->code->image_offset, sizeof image);
    const char *binary = weights + kernels->code->image_offset + sizeof image;
    int status = CALL(driver, cuModuleLoadData, &kernels->module, binary);
    if (status) /* it was made for another GPU */
        status = CALL(driver, cuModuleLoadData, &kernels->module, binary + image.binary_bytes);
    for (int64_t number = 0; number < kernels->code->kernel_count && !status; number++) {
        char name[32];
        snprintf(name, sizeof name, "kernel%lld", (long long)number);
        status = CALL(driver, cuModuleGetFunction, &kernels->functions[number], kernels->module, name);
    }
    if (!status) return kernels;
    explain_refusal(driver, status, image, error);
    unload(driver, kernels);
    return NULL;
}

static void *allocate(void *device, size_t bytes, ringlet_error *error) {
    cuda *driver = device;
    address memory = 0;
    int status = CALL(driver, cuMemAlloc_v2, &memory, bytes);
    return succeeded(driver, status, "allocating memory", error) ? (void *)(uintptr_t)memory : NULL;
}

static void release(void *device, void *memory) { (void)CALL((cuda *)device, cuMemFree_v2, (uintptr_t)memory); }

static void *allocate_host(void *device, size_t bytes, ringlet_error *error) {
    cuda *driver = device;
    void *memory = NULL;
    int status = CALL(driver, cuMemHostAlloc, &memory, bytes, 0);
    return succeeded(driver, status, "allocating pinned memory", error) ? memory : NULL;
}

static void release_host(void *device, void *memory) { (void)CALL((cuda *)device, cuMemFreeHost, memory); }

static void *open_queue(void *device, ringlet_error *error) {
    queue *own = allocate_zeros(sizeof *own, error);
    if (!own) return NULL;
    own->driver = device;
    if (succeeded(device, CALL(own->driver, cuStreamCreate, &own->stream, NON_BLOCKING), "making a stream", error))
        return own;
    free(own);
    return NULL;
}

static void close_queue(void *opened) {
    queue *own = opened;
    (void)CALL(own->driver, cuStreamDestroy_v2, own->stream);
    free(own);
}

static bool upload(void *opened, void *memory, size_t offset, const void *host, size_t bytes, ringlet_error *error) {
    queue *own = opened;
    int status = CALL(own->driver, cuMemcpyHtoDAsync_v2, (uintptr_t)memory + offset, host, bytes, own->stream);
    return succeeded(own->driver, status, "a copy", error);
}

static bool download(void *opened, void *memory, size_t offset, void *host, size_t bytes, ringlet_error *error) {
    queue *own = opened;
    int status = CALL(own->driver, cuMemcpyDtoHAsync_v2, host, (uintptr_t)memory + offset, bytes, own->stream);
    return succeeded(own->driver, status, "a copy", error);
}

static bool launch(void *opened, const ringlet_launch *given, ringlet_error *error) {
    queue *own = opened;
    ringlet_launch call = *given;
    const grid_kernels *kernels = call.kernels;
    int64_t number = kernel_of(kernels->code, call.task);
    if (number == NO_KERNEL) return true;
    const grid_kernel *kernel = &kernels->code->kernels[number];
    void *values[] = {&call.memory, &call.slots, &call.weights};
    int status = CALL(own->driver, cuLaunchKernel, kernels->functions[number], (unsigned)kernel->groups, 1, 1,
                      (unsigned)kernel->items, 1, 1, 0, own->stream, values, NULL);
    return succeeded(own->driver, status, "launching a kernel", error);
}

static bool wait(void *opened, ringlet_error *error) {
    queue *own = opened;
    return succeeded(own->driver, CALL(own->driver, cuStreamSynchronize, own->stream), "a kernel or a copy", error);
}

static bool begin_recording(void *opened, ringlet_error *error) {
    queue *own = opened;
    int status = CALL(own->driver, cuStreamBeginCapture_v2, own->stream, CAPTURE_THREAD_LOCAL);
    return succeeded(own->driver, status, "starting a graph", error);
}

static void *end_recording(void *opened, ringlet_error *error) {
    queue *own = opened;
    handle graph = NULL, executable = NULL;
    int status = CALL(own->driver, cuStreamEndCapture, own->stream, &graph);
    if (!status) status = CALL(own->driver, cuGraphInstantiateWithFlags, &executable, graph, 0);
    if (graph) (void)CALL(own->driver, cuGraphDestroy, graph);
    return succeeded(own->driver, status, "making a graph", error) ? executable : NULL;
}

static bool replay(void *opened, void *recording, ringlet_error *error) {
    queue *own = opened;
    return succeeded(own->driver, CALL(own->driver, cuGraphLaunch, recording, own->stream), "launching a graph", error);
}

static void forget(void *device, void *recording) { (void)CALL((cuda *)device, cuGraphExecDestroy, recording); }

const ringlet_device_2 ringlet_cuda = {
    .base = {.version = 2,
             .workers = 1,
             .start = start,
             .stop = stop,
             .allocate = allocate,
             .release = release,
             .open_queue = open_queue,
             .close_queue = close_queue,
             .upload = upload,
             .download = download,
             .launch = launch,
             .wait = wait},
    .load = load,
    .unload = unload,
    .allocate_host = allocate_host,
    .release_host = release_host,
    .begin_recording = begin_recording,
    .end_recording = end_recording,
    .replay = replay,
    .forget = forget,
};
