#include "location.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static char folder[PATH_MAX];

/* At load time, because the loader's path may be relative to a working folder that later changes. */
__attribute__((constructor)) static void find_folder(void) {
    Dl_info library;
    if (dladdr(folder, &library) && realpath(library.dli_fname, folder)) *strrchr(folder, '/') = 0;
    else *folder = 0;
}

const char *library_folder(void) { return folder; }
