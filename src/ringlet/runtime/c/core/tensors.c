#include "tensors.h"

size_t type_bytes(int32_t type) {
    static const unsigned char sizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8};
    return type > 0 && (size_t)type < sizeof sizes ? sizes[type] : 0;
}

void make_dense(ringlet_tensor *tensor, void *data) {
    int64_t stride = (int64_t)type_bytes(tensor->type);
    for (int32_t axis = tensor->rank - 1; axis >= 0; axis--) {
        tensor->strides[axis] = stride;
        stride *= tensor->shape[axis];
    }
    tensor->data = data;
}

ringlet_tensor ringlet_dense(const ringlet_argument *argument, void *data, int64_t frames) {
    ringlet_tensor tensor = {0};
    if (!argument) return tensor;
    tensor.type = argument->type;
    tensor.rank = argument->rank;
    memcpy(tensor.shape, argument->shape, sizeof tensor.shape);
    if (argument->time_axis >= 0) tensor.shape[argument->time_axis] = frames;
    make_dense(&tensor, data);
    return tensor;
}

ringlet_tensor ringlet_shaped(const ringlet_argument *argument, void *data, const int64_t *shape) {
    ringlet_tensor tensor = ringlet_dense(argument, data, 0);
    for (int32_t axis = 0; shape && axis < tensor.rank; axis++) tensor.shape[axis] = shape[axis];
    make_dense(&tensor, data);
    return tensor;
}

size_t ringlet_dense_bytes(const ringlet_tensor *tensor) {
    if (!tensor || tensor->rank > RINGLET_MAX_RANK) return 0;
    size_t bytes = type_bytes(tensor->type);
    for (int32_t axis = 0; axis < tensor->rank; axis++) bytes *= (size_t)tensor->shape[axis];
    return bytes;
}

ringlet_tensor buffer_tensor(const ringlet_buffer *buffer, const ringlet_call *call, int64_t phase) {
    ringlet_tensor tensor = {.type = buffer->type, .rank = buffer->rank};
    tensor.data = call->memory + buffer->offset + (buffer->cycle > 1 ? phase % buffer->cycle * buffer->advance : 0);
    for (int32_t axis = 0; axis < buffer->rank; axis++) {
        tensor.shape[axis] = buffer->shape[axis];
        tensor.strides[axis] = buffer->strides[axis];
    }
    return tensor;
}

ringlet_tensor frames_of(ringlet_tensor tensor, int32_t axis, int64_t start, int64_t count) {
    if (count > 0) tensor.data = (char *)tensor.data + start * tensor.strides[axis];
    tensor.shape[axis] = greatest(count, 0);
    return tensor;
}
