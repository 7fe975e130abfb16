/* The OpenCL context. It takes the first GPU or accelerator, else the first device of any kind, or the one whose
 * number among all is in RINGLET_OPENCL_DEVICE. */
#include <pthread.h>
#include <string.h>

#include "grid.h"

enum { MOST = 16, GPU_OR_ACCELERATOR = 4 | 8, ANY_TYPE = 15, BUILD_LOG = 0x1183, READ_WRITE = 1 };
enum { DEVICE_TYPE = 0x1000, MOST_ITEMS = 0x1004, FLOAT_FEATURES = 0x101B, PROFILE = 0x102E, EXTENSIONS = 0x1030 };
enum { HAS_FMA = 1 << 5, CAN_ROUND_DIVISION = 1 << 7 };
enum { NEEDED_ITEMS = 256 };
typedef void *handle;

#define FUNCTIONS(X)                                                                                                 \
    X(int, clGetPlatformIDs, (unsigned, handle *, unsigned *))                                                       \
    X(int, clGetDeviceIDs, (handle, uint64_t, unsigned, handle *, unsigned *))                                       \
    X(int, clGetDeviceInfo, (handle, unsigned, size_t, void *, size_t *))                                            \
    X(handle, clCreateContext, (const intptr_t *, unsigned, const handle *, void *, void *, int *))                  \
    X(handle, clCreateProgramWithSource, (handle, unsigned, const char **, const size_t *, int *))                   \
    X(int, clBuildProgram, (handle, unsigned, const handle *, const char *, void *, void *))                         \
    X(int, clGetProgramBuildInfo, (handle, handle, unsigned, size_t, void *, size_t *))                              \
    X(handle, clCreateKernel, (handle, const char *, int *))                                                         \
    X(handle, clCreateCommandQueue, (handle, handle, uint64_t, int *))                                               \
    X(handle, clCreateBuffer, (handle, uint64_t, size_t, void *, int *))                                             \
    X(int, clSetKernelArg, (handle, unsigned, size_t, const void *))                                                 \
    X(int, clEnqueueNDRangeKernel,                                                                                   \
      (handle, handle, unsigned, const size_t *, const size_t *, const size_t *, unsigned, void *, void *))          \
    X(int, clEnqueueWriteBuffer, (handle, handle, unsigned, size_t, size_t, const void *, unsigned, void *, void *)) \
    X(int, clEnqueueReadBuffer, (handle, handle, unsigned, size_t, size_t, void *, unsigned, void *, void *))        \
    X(int, clFinish, (handle))                                                                                       \
    X(int, clReleaseMemObject, (handle))                                                                             \
    X(int, clReleaseCommandQueue, (handle))                                                                          \
    X(int, clReleaseKernel, (handle))                                                                                \
    X(int, clReleaseProgram, (handle))                                                                               \
    X(int, clReleaseContext, (handle))

typedef struct {
    FUNCTIONS(DECLARE_FUNCTION)
    handle device, context, commands;
    char build_options[160];
    pthread_mutex_t launching; /* a kernel's arguments belong to all threads */
} opencl;

static bool succeeded(int status, const char *what, ringlet_error *error) {
    return !status || COMPLAIN(error, "%s failed with OpenCL error %d; check the device, or use another", what, status);
}

static bool find_device(opencl *driver, ringlet_error *error) {
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) return COMPLAIN(error, "libOpenCL.so.1 is missing; install your device's OpenCL driver, or PoCL");
    FUNCTIONS(FIND_FUNCTION)
    const char *chosen = getenv("RINGLET_OPENCL_DEVICE");
    handle platforms[MOST], devices[MOST];
    unsigned platform_count = 0, seen = 0;
    bool is_best = false;
    driver->clGetPlatformIDs(MOST, platforms, &platform_count);
    for (unsigned platform = 0; platform < platform_count && platform < MOST; platform++) {
        unsigned count = 0;
        driver->clGetDeviceIDs(platforms[platform], ANY_TYPE, MOST, devices, &count);
        for (unsigned index = 0; index < count && index < MOST; index++, seen++) {
            uint64_t type = 0;
            char number[16];
            driver->clGetDeviceInfo(devices[index], DEVICE_TYPE, sizeof type, &type, NULL);
            snprintf(number, sizeof number, "%u", seen);
            if (chosen ? !strcmp(chosen, number) : !driver->device || (!is_best && type & GPU_OR_ACCELERATOR))
                driver->device = devices[index], is_best = type & GPU_OR_ACCELERATOR;
        }
    }
    if (driver->device) return true;
    return seen ? COMPLAIN(error, "RINGLET_OPENCL_DEVICE must be a number below %u", seen)
                : COMPLAIN(error, "OpenCL lists no device; install your device's OpenCL driver, or PoCL");
}

static bool mentions(const opencl *driver, unsigned property, const char *word) {
    size_t size = 0;
    driver->clGetDeviceInfo(driver->device, property, 0, NULL, &size);
    char *text = calloc(size + 1, 1);
    if (text) driver->clGetDeviceInfo(driver->device, property, size, text, NULL);
    bool is_found = text && strstr(text, word);
    free(text);
    return is_found;
}

/* Asks for the arithmetic that the CPU has, as far as the device offers it. */
static bool query_features(opencl *driver, ringlet_error *error) {
    if (mentions(driver, PROFILE, "EMBEDDED") && !mentions(driver, EXTENSIONS, "cles_khr_int64"))
        return COMPLAIN(error,
                        "the device has no 64-bit integers; pick another with RINGLET_OPENCL_DEVICE, or use the CPU");
    size_t items = 0;
    driver->clGetDeviceInfo(driver->device, MOST_ITEMS, sizeof items, &items, NULL);
    if (items < NEEDED_ITEMS)
        return COMPLAIN(error,
                        "the device's work-groups hold %zu items, and %d are needed; pick another with "
                        "RINGLET_OPENCL_DEVICE, or use the CPU",
                        items, NEEDED_ITEMS);
    uint64_t features = 0;
    driver->clGetDeviceInfo(driver->device, FLOAT_FEATURES, sizeof features, &features, NULL);
    snprintf(driver->build_options, sizeof driver->build_options, "-cl-std=CL1.2 -w -cl-denorms-are-zero%s%s",
             features & HAS_FMA ? " -DHAS_FUSED_MULTIPLY_ADD" : "",
             features & CAN_ROUND_DIVISION ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    return true;
}

static bool make_context(opencl *driver, ringlet_error *error) {
    int status;
    driver->context = driver->clCreateContext(NULL, 1, &driver->device, NULL, NULL, &status);
    if (!succeeded(status, "making a context", error)) return false;
    driver->commands = driver->clCreateCommandQueue(driver->context, driver->device, 0, &status);
    return succeeded(status, "making a queue", error);
}

static void stop(void *device) {
    opencl *driver = device;
    if (driver->commands) driver->clReleaseCommandQueue(driver->commands);
    if (driver->context) driver->clReleaseContext(driver->context);
    pthread_mutex_destroy(&driver->launching);
    free(driver);
}

static void *start(const void *code, const char *weights, ringlet_error *error) {
    static pthread_mutex_t first_use = PTHREAD_MUTEX_INITIALIZER; /* some drivers list no device to a second thread */
    (void)code, (void)weights;
    opencl *driver = allocate_zeros(sizeof *driver, error);
    if (!driver) return NULL;
    pthread_mutex_init(&driver->launching, NULL);
    pthread_mutex_lock(&first_use);
    bool is_sound = find_device(driver, error) && query_features(driver, error) && make_context(driver, error);
    pthread_mutex_unlock(&first_use);
    if (is_sound) return driver;
    stop(driver);
    return NULL;
}

static bool build(const opencl *driver, grid_kernels *kernels, const char *weights, ringlet_error *error) {
    const char *source = weights + kernels->code->image_offset;
    size_t size = (size_t)kernels->code->image_bytes, log_size = 0;
    int status;
    kernels->module = driver->clCreateProgramWithSource(driver->context, 1, &source, &size, &status);
    if (!succeeded(status, "loading the kernels", error)) return false;
    if (driver->clBuildProgram(kernels->module, 1, &driver->device, driver->build_options, NULL, NULL)) {
        driver->clGetProgramBuildInfo(kernels->module, driver->device, BUILD_LOG, 0, NULL, &log_size);
        char *log = calloc(log_size + 1, 1);
        if (log) driver->clGetProgramBuildInfo(kernels->module, driver->device, BUILD_LOG, log_size, log, NULL);
        (void)COMPLAIN(error, "its driver does not compile the kernels: %.400s", log ? log : "");
        free(log);
        return false;
    }
    for (int64_t number = 0; number < kernels->code->kernel_count && !status; number++) {
        char name[32];
        snprintf(name, sizeof name, "kernel%lld", (long long)number);
        kernels->functions[number] = driver->clCreateKernel(kernels->module, name, &status);
    }
    return succeeded(status, "making a kernel", error);
}

static void unload(void *device, void *loaded) {
    const opencl *driver = device;
    grid_kernels *kernels = loaded;
    for (int64_t number = 0; number < kernels->code->kernel_count; number++)
        if (kernels->functions[number]) driver->clReleaseKernel(kernels->functions[number]);
    if (kernels->module) driver->clReleaseProgram(kernels->module);
    free(kernels);
}

static void *load(void *device, const void *code, const char *weights, ringlet_error *error) {
    grid_kernels *kernels = new_kernels(code, error);
    if (!kernels || build(device, kernels, weights, error)) return kernels;
    unload(device, kernels);
    return NULL;
}

static void *allocate_host(void *device, size_t bytes, ringlet_error *error) {
    (void)device;
    return allocate_zeros(bytes, error);
}

static void release_host(void *device, void *memory) {
    (void)device;
    free(memory);
}

static void *allocate(void *device, size_t bytes, ringlet_error *error) {
    opencl *driver = device;
    int status;
    handle memory = driver->clCreateBuffer(driver->context, READ_WRITE, bytes, NULL, &status);
    return succeeded(status, "allocating memory", error) ? memory : NULL;
}

static void release(void *device, void *memory) { ((opencl *)device)->clReleaseMemObject(memory); }

/* All workers share one command queue: OpenCL leaves it undefined when two queues use one buffer at once. */
static void *open_queue(void *device, ringlet_error *error) { return (void)error, device; }

static void close_queue(void *queue) { (void)queue; }

static bool upload(void *queue, void *memory, size_t offset, const void *host, size_t bytes, ringlet_error *error) {
    const opencl *driver = queue;
    return succeeded(driver->clEnqueueWriteBuffer(driver->commands, memory, 0, offset, bytes, host, 0, NULL, NULL),
                     "a copy", error);
}

static bool download(void *queue, void *memory, size_t offset, void *host, size_t bytes, ringlet_error *error) {
    const opencl *driver = queue;
    return succeeded(driver->clEnqueueReadBuffer(driver->commands, memory, 0, offset, bytes, host, 0, NULL, NULL),
                     "a copy", error);
}

static bool launch(void *queue, const ringlet_launch *call, ringlet_error *error) {
    opencl *driver = queue;
    const grid_kernels *kernels = call->kernels;
    int64_t number = kernel_of(kernels->code, call->task);
    if (number == NO_KERNEL) return true;
    handle function = kernels->functions[number];
    const handle buffers[] = {call->memory, call->slots, call->weights};
    const size_t group = (size_t)kernels->code->kernels[number].items;
    const size_t items = (size_t)kernels->code->kernels[number].groups * group;
    int status = 0;
    pthread_mutex_lock(&driver->launching);
    for (unsigned index = 0; !status && index < 3; index++)
        status = driver->clSetKernelArg(function, index, sizeof(handle), &buffers[index]);
    if (!status)
        status = driver->clEnqueueNDRangeKernel(driver->commands, function, 1, NULL, &items, &group, 0, NULL, NULL);
    pthread_mutex_unlock(&driver->launching);
    return succeeded(status, "launching a kernel", error);
}

static bool wait(void *queue, ringlet_error *error) {
    const opencl *driver = queue;
    return succeeded(driver->clFinish(driver->commands), "a kernel or a copy", error);
}

const ringlet_device_2 ringlet_opencl = {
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
};
