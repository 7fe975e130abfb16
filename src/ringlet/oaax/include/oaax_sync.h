/* The synchronous OAAX interface. Calls return 0 for success. */
#ifndef OAAX_SYNC_H
#define OAAX_SYNC_H

#include "oaax_stages.h"

/* The host keeps `in`. What `out` is filled with is the library's, and lasts until runtime_inference_cleanup. */
OAAX_API int runtime_inference_execution(tensors_struct *in, tensors_struct *out);
OAAX_API int runtime_inference_cleanup(void);

#endif
