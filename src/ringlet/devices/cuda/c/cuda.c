/* The CUDA context, on the driver API. It takes the first GPU; CUDA_VISIBLE_DEVICES decides which that is. */
#include <string.h>

#include "grid.h"

enum { NON_BLOCKING = 1 };
typedef void *handle;
typedef unsigned long long address;

#define FUNCTIONS(X)                                                      \
    X(int, cuInit, (unsigned))                                            \
    X(int, cuGetErrorString, (int, const char **))                        \
    X(int, cuDeviceGet, (int *, int))                                     \
    X(int, cuDevicePrimaryCtxRetain, (handle *, int))                     \
    X(int, cuDevicePrimaryCtxRelease_v2, (int))                           \
    X(int, cuCtxSetCurrent, (handle))                                     \
    X(int, cuModuleLoadData, (handle *, const void *))                    \
    X(int, cuModuleGetFunction, (handle *, handle, const char *))         \
    X(int, cuModuleUnload, (handle))                                      \
    X(int, cuMemAlloc_v2, (address *, size_t))                            \
    X(int, cuMemFree_v2, (address))                                       \
    X(int, cuStreamCreate, (handle *, unsigned))                          \
    X(int, cuStreamDestroy_v2, (handle))                                  \
    X(int, cuStreamSynchronize, (handle))                                 \
    X(int, cuMemcpyHtoDAsync_v2, (address, const void *, size_t, handle)) \
    X(int, cuMemcpyDtoHAsync_v2, (void *, address, size_t, handle))       \
    X(int, cuLaunchKernel,                                                \
      (handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, handle, void **, void **))

typedef struct {
    FUNCTIONS(DECLARE_FUNCTION)
    const grid_code *code;
    int device;
    handle context, module, kernels[];
} cuda;

typedef struct {
    cuda *driver;
    handle stream;
} queue;

static bool succeeded(const cuda *driver, int status, const char *what, ringlet_error *error) {
    const char *text = NULL;
    if (status) driver->cuGetErrorString(status, &text);
    return !status ||
           COMPLAIN(error, "%s failed: %s; check the GPU with nvidia-smi", what, text ? text : "unknown error");
}

static bool load(cuda *driver, const char *image, ringlet_error *error) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) return COMPLAIN(error, "libcuda.so.1 is missing; install NVIDIA's driver");
    FUNCTIONS(FIND_FUNCTION)
    int status = driver->cuInit(0);
    if (!status) status = driver->cuDeviceGet(&driver->device, 0);
    if (!status) status = driver->cuDevicePrimaryCtxRetain(&driver->context, driver->device);
    if (!status) status = driver->cuCtxSetCurrent(driver->context);
    if (!succeeded(driver, status, "finding a GPU", error)) return false;
    uint64_t binary_size;
    memcpy(&binary_size, image, sizeof binary_size);
    if (driver->cuModuleLoadData(&driver->module, image + sizeof binary_size)) /* made for another GPU */
        status = driver->cuModuleLoadData(&driver->module, image + sizeof binary_size + binary_size);
    for (int64_t number = 0; number < driver->code->kernel_count && !status; number++) {
        char name[32];
        snprintf(name, sizeof name, "kernel%lld", (long long)number);
        status = driver->cuModuleGetFunction(&driver->kernels[number], driver->module, name);
    }
    return succeeded(driver, status, "loading the kernels (RINGLET_CUDA_ARCHITECTURE picks the GPU to compile for)",
                     error);
}

static void stop(void *device) {
    cuda *driver = device;
    if (driver->module) driver->cuModuleUnload(driver->module);
    if (driver->context) driver->cuDevicePrimaryCtxRelease_v2(driver->device);
    free(driver);
}

static void *start(const void *code, const char *weights, ringlet_error *error) {
    const grid_code *own = code;
    cuda *driver = calloc(1, sizeof *driver + (size_t)own->kernel_count * sizeof(handle));
    if (!driver) return (void)COMPLAIN(error, "there is not enough memory"), NULL;
    driver->code = own;
    return load(driver, weights + own->image_offset, error) ? driver : (stop(driver), NULL);
}

static void *allocate(void *device, size_t bytes, ringlet_error *error) {
    cuda *driver = device;
    address memory = 0;
    return succeeded(driver, driver->cuMemAlloc_v2(&memory, bytes), "allocating memory", error)
               ? (void *)(uintptr_t)memory
               : NULL;
}

static void release(void *device, void *memory) { ((cuda *)device)->cuMemFree_v2((uintptr_t)memory); }

static void *open_queue(void *device, ringlet_error *error) {
    queue *own = malloc(sizeof *own);
    if (!own) return (void)COMPLAIN(error, "there is not enough memory"), NULL;
    own->driver = device;
    return succeeded(device, own->driver->cuStreamCreate(&own->stream, NON_BLOCKING), "making a stream", error)
               ? own
               : (free(own), NULL);
}

static void close_queue(void *opened) {
    queue *own = opened;
    own->driver->cuStreamDestroy_v2(own->stream);
    free(own);
}

static bool bind(void *opened, ringlet_error *error) {
    const cuda *driver = ((queue *)opened)->driver;
    return succeeded(driver, driver->cuCtxSetCurrent(driver->context), "binding the context", error);
}

static bool upload(void *opened, void *memory, size_t offset, const void *host, size_t bytes, ringlet_error *error) {
    queue *own = opened;
    return succeeded(own->driver,
                     own->driver->cuMemcpyHtoDAsync_v2((uintptr_t)memory + offset, host, bytes, own->stream), "a copy",
                     error);
}

static bool download(void *opened, void *memory, size_t offset, void *host, size_t bytes, ringlet_error *error) {
    queue *own = opened;
    return succeeded(own->driver,
                     own->driver->cuMemcpyDtoHAsync_v2(host, (uintptr_t)memory + offset, bytes, own->stream), "a copy",
                     error);
}

static bool launch(void *opened, const ringlet_launch *given, ringlet_error *error) {
    queue *own = opened;
    const cuda *driver = own->driver;
    const grid_code *code = driver->code;
    ringlet_launch call = *given;
    void *values[] = {&call.memory, &call.weights, &call.step, &call.phase, &call.length, &call.edge};
    int status = 0;
    for (int64_t number = first_kernel_of(code, call.task);
         !status && number < code->kernel_count && code->kernels[number].task == call.task; number++)
        status = driver->cuLaunchKernel(driver->kernels[number], (unsigned)code->kernels[number].groups, 1, 1,
                                        GROUP_SIZE, 1, 1, 0, own->stream, values, NULL);
    return succeeded(driver, status, "launching a kernel", error);
}

static bool wait(void *opened, ringlet_error *error) {
    queue *own = opened;
    return succeeded(own->driver, own->driver->cuStreamSynchronize(own->stream), "a kernel or a copy", error);
}

const ringlet_device ringlet_cuda = {RINGLET_DEVICE_VERSION,
                                     2,
                                     start,
                                     stop,
                                     allocate,
                                     release,
                                     open_queue,
                                     close_queue,
                                     bind,
                                     upload,
                                     download,
                                     launch,
                                     wait};
