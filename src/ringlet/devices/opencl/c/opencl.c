/* The OpenCL context. It takes the first GPU or accelerator, else the first device of any kind, or the one whose
 * number among all is in RINGLET_OPENCL_DEVICE. */
#include <pthread.h>
#include <string.h>

#include "grid.h"

enum { MOST = 16, GPU_OR_ACCELERATOR = 4 | 8, ANY_TYPE = 15, DEVICE_TYPE = 0x1000, BUILD_LOG = 0x1183, READ_WRITE = 1 };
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

/* Setting a kernel's arguments is not thread-safe, but a task is launched by one worker at a time. */
typedef struct {
    FUNCTIONS(DECLARE_FUNCTION)
    const grid_code *code;
    handle device, context, commands, program, kernels[];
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

static bool build(opencl *driver, const char *weights, ringlet_error *error) {
    const char *source = weights + driver->code->image_offset;
    size_t size = (size_t)driver->code->image_bytes, log_size = 0;
    int status;
    driver->context = driver->clCreateContext(NULL, 1, &driver->device, NULL, NULL, &status);
    if (!succeeded(status, "making a context", error)) return false;
    driver->commands = driver->clCreateCommandQueue(driver->context, driver->device, 0, &status);
    if (!succeeded(status, "making a queue", error)) return false;
    driver->program = driver->clCreateProgramWithSource(driver->context, 1, &source, &size, &status);
    if (!succeeded(status, "loading the kernels", error)) return false;
    if (driver->clBuildProgram(driver->program, 1, &driver->device, "-cl-std=CL1.2 -w", NULL, NULL)) {
        driver->clGetProgramBuildInfo(driver->program, driver->device, BUILD_LOG, 0, NULL, &log_size);
        char *log = calloc(log_size + 1, 1);
        if (log) driver->clGetProgramBuildInfo(driver->program, driver->device, BUILD_LOG, log_size, log, NULL);
        (void)COMPLAIN(error, "its driver does not compile the kernels: %.400s", log ? log : "");
        free(log);
        return false;
    }
    for (int64_t number = 0; number < driver->code->kernel_count && !status; number++) {
        char name[32];
        snprintf(name, sizeof name, "kernel%lld", (long long)number);
        driver->kernels[number] = driver->clCreateKernel(driver->program, name, &status);
    }
    return succeeded(status, "making a kernel", error);
}

static void stop(void *device) {
    opencl *driver = device;
    for (int64_t number = 0; number < driver->code->kernel_count; number++)
        if (driver->kernels[number]) driver->clReleaseKernel(driver->kernels[number]);
    if (driver->program) driver->clReleaseProgram(driver->program);
    if (driver->commands) driver->clReleaseCommandQueue(driver->commands);
    if (driver->context) driver->clReleaseContext(driver->context);
    free(driver);
}

static void *start(const void *code, const char *weights, ringlet_error *error) {
    static pthread_mutex_t first_use = PTHREAD_MUTEX_INITIALIZER; /* some drivers list no device to a second thread */
    opencl *driver = calloc(1, sizeof *driver + (size_t)((const grid_code *)code)->kernel_count * sizeof(handle));
    if (!driver) return (void)COMPLAIN(error, "there is not enough memory"), NULL;
    driver->code = code;
    pthread_mutex_lock(&first_use);
    bool is_sound = find_device(driver, error) && build(driver, weights, error);
    pthread_mutex_unlock(&first_use);
    return is_sound ? driver : (stop(driver), NULL);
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
    const opencl *driver = queue;
    const grid_code *code = driver->code;
    const void *values[] = {&call->memory, &call->weights, &call->step, &call->phase, &call->length, &call->edge};
    const size_t sizes[] = {sizeof(handle), sizeof(handle), 8, 8, 8, 4}, group = GROUP_SIZE;
    int status = 0;
    for (int64_t number = first_kernel_of(code, call->task);
         !status && number < code->kernel_count && code->kernels[number].task == call->task; number++) {
        size_t items = (size_t)code->kernels[number].groups * group;
        for (unsigned index = 0; !status && index < 6; index++)
            status = driver->clSetKernelArg(driver->kernels[number], index, sizes[index], values[index]);
        if (!status)
            status = driver->clEnqueueNDRangeKernel(driver->commands, driver->kernels[number], 1, NULL, &items, &group,
                                                    0, NULL, NULL);
    }
    return succeeded(status, "launching a kernel", error);
}

static bool wait(void *queue, ringlet_error *error) {
    const opencl *driver = queue;
    return succeeded(driver->clFinish(driver->commands), "a kernel or a copy", error);
}

const ringlet_device ringlet_opencl = {RINGLET_DEVICE_VERSION,
                                       1,
                                       start,
                                       stop,
                                       allocate,
                                       release,
                                       open_queue,
                                       close_queue,
                                       NULL,
                                       upload,
                                       download,
                                       launch,
                                       wait};
