/* OAAX v1. Calls return 0 for success.
 *
 * In a request and in a reply the structure, its five arrays, and every name, shape and data block are separate
 * blocks from malloc. */
#ifndef OAAX_V1_H
#define OAAX_V1_H

#include "oaax_stages.h"

/* Takes the place of runtime_initialization. The key decides the type of each value; unknown keys are ignored. */
OAAX_API int runtime_initialization_with_args(int length, const char **keys, const void **values);
/* After a success `in` is the library's; after a failure it is still the host's. */
OAAX_API int send_input(tensors_struct *in);
/* Waits up to 200 ms for the reply to the oldest request. The host frees it. */
OAAX_API int receive_output(tensors_struct **out);

#endif
