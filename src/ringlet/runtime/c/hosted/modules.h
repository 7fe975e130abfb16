/* Brings the module of a program file of any format into the present layout. */
#ifndef RINGLET_HOSTED_MODULES_H
#define RINGLET_HOSTED_MODULES_H

#include "../module.h"

/* One block from malloc, which points into the stored module. NULL if there is no memory. */
ringlet_module *read_module(const ringlet_module *stored, uint32_t format_version);

#endif
