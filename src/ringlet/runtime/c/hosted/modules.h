/* Brings the module of a program file of any format into the present layout. */
#ifndef RINGLET_HOSTED_MODULES_H
#define RINGLET_HOSTED_MODULES_H

#include "../module.h"

/* One block from malloc, which points into the stored modules. NULL if there is no memory.
 * The entries of `added`, which may be NULL, follow those of `stored`. Format 1 has none. */
ringlet_module *read_module(const ringlet_module *stored, const ringlet_module *added, uint32_t format_version);

#endif
