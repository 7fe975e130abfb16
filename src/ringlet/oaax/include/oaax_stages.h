/* The stages that the synchronous generation and v1 share. Calls return 0 for success. */
#ifndef OAAX_STAGES_H
#define OAAX_STAGES_H

#include "oaax_getters.h"

OAAX_API int runtime_initialization(void);
OAAX_API int runtime_model_loading(const char *file_path);
/* Drops the pending work. It may be called at any time. */
OAAX_API int runtime_destruction(void);

#endif
