/* Opens a program, and finds the inputs and outputs of the function that requests go to. */
#include <stdlib.h>

#include "shim.h"
#include "system/system.h"

#define FIRST_BYTE_OF_PROGRAM 0x89

static RuntimeStatus read_first_byte(const char *path, unsigned char *first) {
    system_file file;
    ringlet_error error;
    if (!system_open_file(&file, path, &error)) return oaax_fail(RUNTIME_STATUS_FILE_NOT_FOUND, "%s", error.message);
    bool is_readable = system_read_file(&file, (char *)first, 1) || !file.size;
    system_close_file(&file);
    if (is_readable) return OAAX_OK;
    return oaax_fail(RUNTIME_STATUS_FILE_NOT_FOUND, "cannot read %.400s: it is not a regular file; check the path",
                     path);
}

static RuntimeStatus open_program(oaax_model *model, const ModelConfig *source) {
    const char *path = source->file_path && *source->file_path ? source->file_path : NULL;
    if (!path && (!source->model_data || !source->model_size))
        return oaax_fail(RUNTIME_STATUS_INVALID_ARGUMENT, "the model has no path and no data; give its path");
    unsigned char first = path ? 0 : source->model_data[0];
    RuntimeStatus status = path ? read_first_byte(path, &first) : OAAX_OK;
    if (status) return status;
    if (first != FIRST_BYTE_OF_PROGRAM)
        return oaax_fail(RUNTIME_STATUS_INVALID_MODEL,
                         "%.400s is not a Ringlet program; convert an ONNX model first, with "
                         "`ringlet oaax convert MODEL.onnx OUTPUT_DIR`",
                         path ? path : "the model in memory");
    ringlet_error error;
    model->program =
        path ? ringlet_open(path, &error) : ringlet_open_memory(source->model_data, source->model_size, &error);
    if (model->program) return OAAX_OK;
    return oaax_fail(oaax_status(error.status, RUNTIME_STATUS_INVALID_MODEL), "%s", error.message);
}

RuntimeStatus oaax_open_model(oaax_model *model, const ModelConfig *source, const char *function) {
    RuntimeStatus status = open_program(model, source);
    if (status) return status;
    ringlet_error error;
    const ringlet_signature *signature = ringlet_describe(model->program, function, RINGLET_STREAMING, NULL);
    if (!signature && !(signature = ringlet_describe(model->program, function, RINGLET_PLAIN, &error)))
        return oaax_fail(RUNTIME_STATUS_INVALID_MODEL, "%s (in v2, the model's setting `function` picks one)",
                         error.message);
    model->signature = signature;
    model->inputs = calloc((size_t)signature->argument_count, sizeof *model->inputs);
    model->outputs = calloc((size_t)signature->argument_count, sizeof *model->outputs);
    if (!model->inputs || !model->outputs) return oaax_out_of_memory();
    for (int32_t index = 0; index < signature->argument_count; index++) {
        int32_t role = signature->arguments[index].role;
        if (role == RINGLET_INPUT || role == RINGLET_CONTROL) model->inputs[model->input_count++] = index;
        if (role == RINGLET_OUTPUT) model->outputs[model->output_count++] = index;
    }
    return OAAX_OK;
}

void oaax_close_model(oaax_model *model) {
    ringlet_close(model->program);
    free(model->inputs);
    free(model->outputs);
}

bool oaax_varies(const oaax_model *model, int32_t argument) {
    const ringlet_argument *described = &model->signature->arguments[argument];
    for (int32_t axis = 0; axis < described->rank; axis++)
        if (ringlet_least_size(model->signature, argument, axis) < described->shape[axis]) return true;
    return false;
}
