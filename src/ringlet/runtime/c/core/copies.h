/* Copies between tensors of any strides. */
#ifndef RINGLET_CORE_COPIES_H
#define RINGLET_CORE_COPIES_H

#include "tensors.h"

/* The type and the shape are those of `from`. */
void copy_tensor(const ringlet_tensor *to, const ringlet_tensor *from);
/* The same for `count` frames along an axis. A count below 1 copies nothing. */
void copy_frames(const ringlet_tensor *to, int64_t to_start, const ringlet_tensor *from, int64_t from_start,
                 int32_t axis, int64_t count);
void clear_tensor(const ringlet_tensor *tensor);

#endif
