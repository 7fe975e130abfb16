/* Finds the backend that SPARSR_BACKEND asks for. */
#ifndef SELECTION_H
#define SELECTION_H

#include "report.h"
#include "sparsr_backend.h"

/* A backend that has been reset; or NULL, with the reason in `problem`. */
const sparsr_backend *select_backend(char problem[MESSAGE_BYTES]);

#endif
