/* OAAX v2.
 *
 * In a request and in a reply the structure, its array of descriptors, and every name, shape and data block are
 * separate blocks from malloc. */
#ifndef OAAX_V2_H
#define OAAX_V2_H

#include "oaax_types.h"

typedef tensor_data_type TensorElementType;

typedef enum RuntimeStatus {
    RUNTIME_STATUS_SUCCESS = 0,
    RUNTIME_STATUS_ERROR = 1,
    RUNTIME_STATUS_NOT_INITIALIZED = 2,
    RUNTIME_STATUS_ALREADY_INITIALIZED = 3,
    RUNTIME_STATUS_MODEL_NOT_LOADED = 4,
    RUNTIME_STATUS_INVALID_ARGUMENT = 5,
    RUNTIME_STATUS_INVALID_MODEL = 6,
    RUNTIME_STATUS_FILE_NOT_FOUND = 7,
    RUNTIME_STATUS_OUT_OF_MEMORY = 8,
    RUNTIME_STATUS_INVALID_TENSOR = 9,
    RUNTIME_STATUS_TENSOR_SHAPE_MISMATCH = 10,
    RUNTIME_STATUS_TENSOR_TYPE_MISMATCH = 11,
    RUNTIME_STATUS_NO_OUTPUT_AVAILABLE = 12,
    RUNTIME_STATUS_INFERENCE_ERROR = 13,
    RUNTIME_STATUS_NOT_IMPLEMENTED = 14,
    RUNTIME_STATUS_TIMEOUT = 15,
    RUNTIME_STATUS_DEVICE_ERROR = 16,
    RUNTIME_STATUS_UNKNOWN_ERROR = 17,
    RUNTIME_STATUS_INVALID_MODEL_ID = 18
} RuntimeStatus;

typedef struct TensorDescriptor {
    char *name;
    TensorElementType data_type;
    int rank;
    int *shape;
    size_t data_size; /* in bytes */
    void *data;
} TensorDescriptor;

typedef struct Tensors {
    int id; /* a reply has that of its request */
    int num_tensors;
    TensorDescriptor *tensors;
} Tensors;

/* Only borrowed. Unknown keys are ignored. */
typedef struct Config {
    int length;
    const char **keys;
    const char **values;
} Config;

/* A model comes from its path if that is given, and otherwise from memory, which is copied. */
typedef struct ModelConfig {
    const char *file_path;
    const unsigned char *model_data;
    size_t model_size;
    Config config;
} ModelConfig;

OAAX_API RuntimeStatus runtime_init(Config config);
/* Loads all or none. A model's id is its place in the array. */
OAAX_API RuntimeStatus runtime_load_models(int num_models, const ModelConfig *model_configs);
/* Never waits. After a success `in` is the library's; after a failure it is still the host's, and untouched. */
OAAX_API RuntimeStatus runtime_enqueue_input(int model_id, Tensors *in);
/* A timeout of 0 polls and a negative one waits for ever. The host frees the reply. A request that failed while it ran
 * gives its status here, once, with `*out` NULL. */
OAAX_API RuntimeStatus runtime_retrieve_output(int *model_id, Tensors **out, int timeout_ms);
/* Drops the pending work, and wakes the threads that wait for a reply. It may be called at any time. */
OAAX_API RuntimeStatus runtime_cleanup(void);

/* The last failure, or NULL. Valid until this thread asks again. */
OAAX_API const char *runtime_get_error(void);
OAAX_API const char *runtime_get_version(void);
OAAX_API const char *runtime_get_name(void);
/* A JSON object, or NULL before runtime_init. Valid until this thread asks again. */
OAAX_API const char *runtime_get_info(void);

#endif
