/* Where the library that links this file lies. */
#ifndef LOCATION_H
#define LOCATION_H

#include <limits.h>

/* Absolute, with links followed, and shorter than PATH_MAX. Empty if it is not known. */
const char *library_folder(void);

#endif
