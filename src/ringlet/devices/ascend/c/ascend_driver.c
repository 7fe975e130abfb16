/* Finds AscendCL's libraries, which are never unloaded, and puts its failures into words. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

#include "ascend_internal.h"

enum { RUNTIME, BASE, MATH, NETWORK, LIBRARY_COUNT };

static void *open_library(const char *folder, const char *name, int flags) {
    char path[4096];
    if (snprintf(path, sizeof path, "%s%slib%s.so", folder, *folder ? "/lib64/" : "", name) >= (int)sizeof path)
        return NULL;
    return dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE | flags);
}

/* All come from one toolkit; an empty folder stands for the loader's path. A process must not hold both opapi and its
 * parts, so opapi is kept if something has loaded it. */
static bool open_libraries(const char *folder, void **libraries) {
    if (!(libraries[RUNTIME] = open_library(folder, "acl_rt", 0)) &&
        !(libraries[RUNTIME] = open_library(folder, "ascendcl", 0)))
        return false;
    if (!(libraries[BASE] = open_library(folder, "nnopbase", 0))) return false;
    if (!open_library(folder, "opapi", RTLD_NOLOAD) && (libraries[MATH] = open_library(folder, "opapi_math", 0)))
        return (libraries[NETWORK] = open_library(folder, "opapi_nn", 0));
    return (libraries[MATH] = libraries[NETWORK] = open_library(folder, "opapi", 0));
}

static bool find(void *library, const char *name, void *function, ringlet_error *error) {
    return (*(void **)function = dlsym(library, name)) ||
           ASCEND_COMPLAIN(error, "AscendCL lacks %s; install CANN 8.1 or later, with its operators", name);
}

bool ascend_load(ascend_driver *driver, ringlet_error *error) {
    void *libraries[LIBRARY_COUNT];
    const char *home = getenv("ASCEND_TOOLKIT_HOME");
    if (home && *home ? !open_libraries(home, libraries)
                      : !open_libraries("/usr/local/Ascend/cann", libraries) && !open_libraries("", libraries)) {
        const char *cause = dlerror();
        return ASCEND_COMPLAIN(error,
                               "AscendCL does not load (%.300s); install Huawei's CANN toolkit and source its "
                               "set_env.sh, which sets ASCEND_TOOLKIT_HOME",
                               cause ? cause : "the path is too long");
    }
#define FIND_FUNCTION(library, result, name, parameters) \
    if (!find(libraries[library], #name, &driver->name, error)) return false;
    ASCEND_FUNCTIONS(FIND_FUNCTION)
#define FIND_OPERATOR(own, part, form)                                                                              \
    driver->operators[ASCEND_##own].name = "aclnn" #own;                                                            \
    if (!find(libraries[part], "aclnn" #own "GetWorkspaceSize", &driver->operators[ASCEND_##own].prepare, error) || \
        !find(libraries[part], "aclnn" #own, &driver->operators[ASCEND_##own].enqueue, error))                      \
        return false;
    ASCEND_OPERATORS(FIND_OPERATOR)
    return true;
}

static const char *remedy(int status) {
    switch (status) {
        case 207001:
            return "memory ran out; free some, or use a smaller model";
        case 107001:
        case 207004:
            return "there is no card; check the driver with `npu-smi info`";
        case BAD_OPERAND:
            return "the card refuses a shape or a precision; try RINGLET_ASCEND_PRECISION=reduced, or use the CPU";
        case 561003:
        case 561107:
        case 561112:
            return "install CANN's kernel package for this card, and source set_env.sh";
        default:
            return "check the card with `npu-smi info`, or use the CPU";
    }
}

bool ascend_succeeded(const ascend_driver *driver, int status, const char *what, ringlet_error *error) {
    if (!status) return true;
    const char *text = driver->aclGetRecentErrMsg();
    return ASCEND_COMPLAIN(error, "%.120s failed with error %d (%.220s): %s", what, status, text ? text : "no details",
                           remedy(status));
}
