/* The getters of every generation before v2. The library owns their strings, which are never NULL. */
#ifndef OAAX_GETTERS_H
#define OAAX_GETTERS_H

#include "oaax_types.h"

OAAX_API const char *runtime_name(void);
OAAX_API const char *runtime_version(void);
/* The last failure, or "". Valid until this thread asks again. */
OAAX_API const char *runtime_error_message(void);

#endif
