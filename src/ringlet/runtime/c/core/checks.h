/* The checks of a caller's tensors. */
#ifndef RINGLET_CORE_CHECKS_H
#define RINGLET_CORE_CHECKS_H

#include "../ringlet.h"

/* Any number of frames is accepted along the time axis. */
ringlet_status check_tensor(const ringlet_argument *argument, const ringlet_tensor *tensor, ringlet_error *error);
ringlet_status check_dense(const char *name, const ringlet_tensor *tensor, ringlet_error *error);

#endif
