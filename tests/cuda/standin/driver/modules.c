/* Loads what the stand-in for NVRTC made, if this driver and card could load the real thing. */
#include <dlfcn.h>
#include <stdio.h>

#include "driver.h"

/* A binary runs under any driver of its major version or later, on later cards of its own generation. */
static status check_cubin(int version, int target) {
    if (version / 1000 > driver_version() / 1000) return INVALID_IMAGE;
    return target / 10 == card() / 10 && target <= card() ? SUCCESS : NO_BINARY_FOR_GPU;
}

/* PTX needs a driver at least as new as its compiler, and runs on any later card. */
static status check_ptx(int version, int target) {
    if (version > driver_version()) return UNSUPPORTED_PTX_VERSION;
    return target <= card() ? SUCCESS : INVALID_PTX;
}

EXPORT status cuModuleLoadData(module **loaded, const char *image) {
    ENTER(NEEDS_SOUND_CONTEXT);
    TRY(forbid_during_capture());
    char kind[8];
    int version, target, flushes;
    if (!image || sscanf(image, IMAGE_LINE, kind, &version, &target, &flushes) != 4)
        return breach(INVALID_IMAGE, "the image is not from the stand-in for NVRTC");
    TRY(strcmp(kind, "ptx") ? check_cubin(version, target) : check_ptx(version, target));
    host_library built;
    if (!build_for_host(strchr(image, '\n') + 1, &built)) return breach(INVALID_IMAGE, "%s", built.log);
    void *library = dlopen(built.path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return breach(INVALID_IMAGE, "%s", dlerror());
    *loaded = make_object(MODULE, sizeof **loaded);
    (*loaded)->library = library;
    (*loaded)->flushes_denormals = flushes;
    count("modules_loaded", 1);
    count("modules_from_ptx", !strcmp(kind, "ptx"));
    return SUCCESS;
}

EXPORT status cuModuleGetFunction(function **found, const module *module, const char *name) {
    ENTER(NEEDS_SOUND_CONTEXT);
    TRY(check_handle(module, MODULE));
    char symbol[128];
    snprintf(symbol, sizeof symbol, "standin_kernel_%s", name);
    const standin_kernel *kernel = dlsym(module->library, symbol);
    if (!kernel) return NOT_FOUND;
    *found = make_object(FUNCTION, sizeof **found);
    (*found)->module = module;
    (*found)->kernel = kernel;
    snprintf((*found)->name, sizeof(*found)->name, "%s", name);
    return SUCCESS;
}

EXPORT status cuModuleUnload(module *module) {
    ENTER(NEEDS_CONTEXT);
    TRY(check_handle(module, MODULE));
    for (object *object = first_object(FUNCTION); object; object = object->next)
        if (((function *)object)->module == module) object->is_live = false;
    dlclose(module->library);
    module->base.is_live = false;
    return SUCCESS;
}
