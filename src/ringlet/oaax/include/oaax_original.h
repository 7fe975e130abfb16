/* The original OAAX interface, whose requests and replies are MessagePack. Calls return 0 for success. */
#ifndef OAAX_ORIGINAL_H
#define OAAX_ORIGINAL_H

#include "oaax_getters.h"

/* `acceleration` is 0 for the CPU alone, or 1 for the program's accelerator if it has one. Up to `runtime_count`
 * threads can have a request under way at once. */
OAAX_API int runtime_core_runtime_init(int acceleration, int runtime_count);
OAAX_API int runtime_core_model_read(const char *file_path);
/* The host keeps `in`. The reply is the library's, and lasts until runtime_core_free. */
OAAX_API int runtime_core_exec(const char *in, size_t in_len, char **out, size_t *out_len);
/* Releases the calling thread's reply, and nothing else: a stream keeps its state. */
OAAX_API int runtime_core_free(void);
OAAX_API int runtime_core_finalize(void);

#endif
