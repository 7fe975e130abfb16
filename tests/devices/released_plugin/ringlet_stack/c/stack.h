/* What the code generator gives the context. Offsets are bytes into the device's memory. */
#include "device.h"

typedef struct {
    int64_t number, elements, result, inputs[10];
    const char *formula;
} stack_task;

typedef struct {
    int64_t count;
    const stack_task *tasks;
} stack_code;
