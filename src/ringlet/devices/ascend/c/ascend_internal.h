/* AscendCL as the Ascend context sees it, and the state that its files share. */
#ifndef RINGLET_ASCEND_INTERNAL_H
#define RINGLET_ASCEND_INTERNAL_H

#include <stdio.h>

#include "ascend.h"

typedef void *handle;

enum { REPEATED_INIT = 100002, BAD_OPERAND = 161002 };

/* X(library, result, name, parameters) */
#define ASCEND_FUNCTIONS(X)                                                                               \
    X(RUNTIME, int, aclInit, (const char *))                                                              \
    X(RUNTIME, const char *, aclGetRecentErrMsg, (void))                                                  \
    X(RUNTIME, int, aclrtSetDevice, (int32_t))                                                            \
    X(RUNTIME, int, aclrtResetDevice, (int32_t))                                                          \
    X(RUNTIME, int, aclrtCreateContext, (handle *, int32_t))                                              \
    X(RUNTIME, int, aclrtSetCurrentContext, (handle))                                                     \
    X(RUNTIME, int, aclrtDestroyContext, (handle))                                                        \
    X(RUNTIME, int, aclrtCreateStream, (handle *))                                                        \
    X(RUNTIME, int, aclrtSynchronizeStream, (handle))                                                     \
    X(RUNTIME, int, aclrtDestroyStream, (handle))                                                         \
    X(RUNTIME, int, aclrtMalloc, (void **, size_t, int))                                                  \
    X(RUNTIME, int, aclrtFree, (void *))                                                                  \
    X(RUNTIME, int, aclrtMallocHost, (void **, size_t))                                                   \
    X(RUNTIME, int, aclrtFreeHost, (void *))                                                              \
    X(RUNTIME, int, aclrtMemcpyAsync, (void *, size_t, const void *, size_t, int, handle))                \
    X(BASE, handle, aclCreateTensor,                                                                      \
      (const int64_t *, uint64_t, int, const int64_t *, int64_t, int, const int64_t *, uint64_t, void *)) \
    X(BASE, handle, aclCreateScalar, (void *, int))                                                       \
    X(BASE, handle, aclCreateIntArray, (const int64_t *, uint64_t))                                       \
    X(BASE, int32_t, aclDestroyTensor, (handle))                                                          \
    X(BASE, int32_t, aclDestroyScalar, (handle))                                                          \
    X(BASE, int32_t, aclDestroyIntArray, (handle))                                                        \
    X(BASE, int32_t, aclSetAclOpExecutorRepeatable, (handle))                                             \
    X(BASE, int32_t, aclDestroyAclOpExecutor, (handle))

#define ASCEND_DECLARE(library, result, name, parameters) result(*name) parameters;

typedef struct {
    ASCEND_FUNCTIONS(ASCEND_DECLARE)
    struct {
        const char *name;
        void (*prepare)(void); /* its true type depends on the operator */
        int32_t (*enqueue)(void *workspace, uint64_t bytes, handle executor, handle stream);
    } operators[ASCEND_OPERATOR_COUNT];
    const ascend_code *code;
    int8_t precision; /* a cubeMathType */
} ascend_driver;

struct ascend_queue {
    const ascend_driver *driver;
    handle context, stream;
    void *pool, *workspace;
    size_t workspace_bytes;
    const char *origin; /* of the task that is being launched */
    char *staging;      /* pinned */
    size_t staged;      /* bytes of it that copies in flight use */
    struct {
        void *host;
        const char *staging;
        size_t bytes;
    } download;         /* what the next wait delivers */
    bool was_refused[]; /* by attempt */
};

#define ASCEND_COMPLAIN(error, ...) (snprintf((error)->message, sizeof(error)->message, __VA_ARGS__), false)

bool ascend_load(ascend_driver *driver, ringlet_error *error);
/* To be called straight after the function that gave the status, and on the same thread. */
bool ascend_succeeded(const ascend_driver *driver, int status, const char *what, ringlet_error *error);
void *ascend_allocate(const ascend_driver *driver, size_t bytes, ringlet_error *error);
bool ascend_wait(void *queue, ringlet_error *error);

#endif
