/* Strided tensors. */
#ifndef RINGLET_CORE_TENSORS_H
#define RINGLET_CORE_TENSORS_H

#include "../module.h"
#include "basics.h"

/* 0 for an unknown type. */
size_t type_bytes(int32_t type);
/* A buffer as it lies in a call's memory at some phase of its ring. */
ringlet_tensor buffer_tensor(const ringlet_buffer *buffer, const ringlet_call *call, int64_t phase);
ringlet_tensor frames_of(ringlet_tensor tensor, int32_t axis, int64_t start, int64_t count);
void make_dense(ringlet_tensor *tensor, void *data);

#endif
