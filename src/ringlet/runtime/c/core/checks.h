/* The checks of a caller's tensors. */
#ifndef RINGLET_CORE_CHECKS_H
#define RINGLET_CORE_CHECKS_H

#include "../ringlet.h"

/* Any number of frames is accepted along the time axis. */
ringlet_status check_tensor(const ringlet_argument *argument, const ringlet_tensor *tensor, ringlet_error *error);
/* The same where each size may lie anywhere from its least one to the argument's. */
ringlet_status check_tensor_between(const ringlet_argument *argument, const int64_t *least_sizes,
                                    const ringlet_tensor *tensor, ringlet_error *error);
ringlet_status check_dense(const char *name, const ringlet_tensor *tensor, ringlet_error *error);

#endif
