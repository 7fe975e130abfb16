/* What the generations of OAAX have in common. Any of their headers may be included together. */
#ifndef OAAX_TYPES_H
#define OAAX_TYPES_H

#include <stddef.h>

#ifdef __cplusplus
#define OAAX_API extern "C" __attribute__((visibility("default")))
#else
#define OAAX_API __attribute__((visibility("default")))
#endif

/* The numbers are ONNX's. Data is dense, row-major and native-endian. */
typedef enum tensor_data_type {
    DATA_TYPE_UNDEFINED = 0,
    DATA_TYPE_FLOAT = 1,
    DATA_TYPE_UINT8 = 2,
    DATA_TYPE_INT8 = 3,
    DATA_TYPE_UINT16 = 4,
    DATA_TYPE_INT16 = 5,
    DATA_TYPE_INT32 = 6,
    DATA_TYPE_INT64 = 7,
    DATA_TYPE_STRING = 8,
    DATA_TYPE_BOOL = 9,
    DATA_TYPE_FLOAT16 = 10,
    DATA_TYPE_DOUBLE = 11,
    DATA_TYPE_UINT32 = 12,
    DATA_TYPE_UINT64 = 13,
    DATA_TYPE_COMPLEX64 = 14,
    DATA_TYPE_COMPLEX128 = 15,
    DATA_TYPE_BFLOAT16 = 16,
    DATA_TYPE_FLOAT8E4M3FN = 17,
    DATA_TYPE_FLOAT8E4M3FNUZ = 18,
    DATA_TYPE_FLOAT8E5M2 = 19,
    DATA_TYPE_FLOAT8E5M2FNUZ = 20,
    DATA_TYPE_UINT4 = 21,
    DATA_TYPE_INT4 = 22,
    DATA_TYPE_FLOAT4E2M1 = 23,
    DATA_TYPE_FLOAT8E8M0 = 24,
    DATA_TYPE_UINT2 = 25,
    DATA_TYPE_INT2 = 26
} tensor_data_type;

/* The tensors of the synchronous generation and of v1. In a request `names` may be NULL, which binds the tensors by
 * position, and `data_types` may be NULL, which stands for the model's. */
typedef struct tensors_struct {
    size_t num_tensors;
    char **names;
    tensor_data_type *data_types;
    size_t *ranks;
    size_t **shapes;
    void **data;
} tensors_struct;

#endif
