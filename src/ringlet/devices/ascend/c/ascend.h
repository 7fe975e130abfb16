/* What generated code and the Ascend context know of each other. */
#ifndef RINGLET_ASCEND_H
#define RINGLET_ASCEND_H

#include "device.h"

#define ASCEND_MOST_AXES 8

/* X(name, the part of the operator library that has it, the arguments of its first phase) */
#define ASCEND_OPERATORS(X)    \
    X(Add, MATH, SUM)          \
    X(Sub, MATH, SUM)          \
    X(Adds, MATH, SCALAR_SUM)  \
    X(Subs, MATH, SCALAR_SUM)  \
    X(Mul, MATH, BINARY)       \
    X(Div, MATH, BINARY)       \
    X(Muls, MATH, SCALAR)      \
    X(Divs, MATH, SCALAR)      \
    X(Exp, MATH, UNARY)        \
    X(Tanh, MATH, UNARY)       \
    X(ReduceSum, MATH, REDUCE) \
    X(Relu, NETWORK, UNARY)    \
    X(Sigmoid, NETWORK, UNARY) \
    X(Matmul, NETWORK, MATMUL) \
    X(Addmm, NETWORK, ADDMM)   \
    X(Convolution, NETWORK, CONVOLUTION)

#define ASCEND_ENUMERATE(name, part, form) ASCEND_##name,
typedef enum { ASCEND_OPERATORS(ASCEND_ENUMERATE) ASCEND_OPERATOR_COUNT } ascend_operator;

/* Of float32. An input that is not given has a rank of 0. */
typedef struct {
    void *base;     /* an allocation on the device */
    int64_t start;  /* in bytes from there */
    int64_t offset; /* in elements from the start */
    int32_t rank;
    int64_t shape[ASCEND_MOST_AXES], strides[ASCEND_MOST_AXES];
} ascend_view;

/* ReduceSum sums over the last axes, those that its output lacks. */
typedef struct {
    ascend_operator kind;
    ascend_view inputs[3], output;
    float scalar;
    int64_t strides[3], dilations[3], groups; /* of Convolution */
} ascend_call;

typedef struct ascend_queue ascend_queue;

typedef struct {
    bool (*run)(ascend_queue *queue, const ringlet_launch *call, ringlet_error *error);
    const char *origin;
} ascend_task;

typedef struct {
    size_t pool_bytes;        /* for the temporaries of any one nest */
    size_t attempt_count;     /* of the nests that have a second form, in case the card refuses the first */
    const ascend_task *tasks; /* by number */
} ascend_code;

void *ascend_pool(const ascend_queue *queue);
bool ascend_run(ascend_queue *queue, const ascend_call *call, ringlet_error *error);
/* As ascend_run, but a card's refusal of these operands is no failure: it is remembered for the attempt. */
bool ascend_try(ascend_queue *queue, size_t attempt, const ascend_call *call, ringlet_error *error);
bool ascend_was_refused(const ascend_queue *queue, size_t attempt);

#define ASCEND_RUN(name, ...)                                                                                  \
    do {                                                                                                       \
        if (!ascend_run(queue, &(const ascend_call){.kind = ASCEND_##name, __VA_ARGS__}, error)) return false; \
    } while (0)

/* A refusal breaks out of the loop around it. */
#define ASCEND_TRY(attempt, name, ...)                                                                              \
    if (!ascend_try(queue, attempt, &(const ascend_call){.kind = ASCEND_##name, __VA_ARGS__}, error)) return false; \
    if (ascend_was_refused(queue, attempt)) break

#endif
