/* Tries the checks of positions and sizes for all steps of a plan, in a memory of their own. */
#ifndef RINGLET_CORE_DRY_RUN_H
#define RINGLET_CORE_DRY_RUN_H

#include "context.h"

/* Changes nothing in the stream. It passes over a stream whose start waits for its first frames or controls. */
ringlet_status run_dry(ringlet_context *context, ringlet_error *error);

#endif
