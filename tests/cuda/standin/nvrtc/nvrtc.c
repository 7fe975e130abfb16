/* A stand-in for NVRTC, of the version in CUDA_STANDIN_NVRTC. Only the stand-in for the driver loads what it makes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "image.h"

enum { SUCCESS = 0, INVALID_INPUT = 3, INVALID_PROGRAM = 4, INVALID_OPTION = 5, COMPILATION = 6 };

typedef struct {
    char *source, *cubin, *ptx;
    host_library library;
} program;

/* Each card, with the first version that compiles for it and the first that no longer does. */
static const struct {
    int card, added, removed;
} CARDS[] = {{50, 0, 13000},  {52, 0, 13000},  {53, 0, 13000},  {60, 0, 13000}, {61, 0, 13000},
             {62, 0, 13000},  {70, 0, 13000},  {72, 0, 13000},  {75, 0, 0},     {80, 11000, 0},
             {86, 11010, 0},  {87, 11040, 0},  {89, 11080, 0},  {90, 11080, 0}, {100, 12080, 0},
             {103, 12090, 0}, {110, 13000, 0}, {120, 12080, 0}, {121, 12090, 0}};
enum { CARD_COUNT = sizeof CARDS / sizeof *CARDS };

static int version(void) { return (int)setting("CUDA_STANDIN_NVRTC", 13000); }

static int list_cards(int *cards) {
    int count = 0;
    for (int number = 0; number < CARD_COUNT; number++)
        if (version() >= CARDS[number].added && (!CARDS[number].removed || version() < CARDS[number].removed))
            cards[count++] = CARDS[number].card;
    return count;
}

static bool is_supported(int card) {
    int cards[CARD_COUNT];
    for (int count = list_cards(cards); count--;)
        if (cards[count] == card) return true;
    return false;
}

EXPORT int nvrtcVersion(int *major, int *minor) {
    if (!major || !minor) return INVALID_INPUT;
    *major = version() / 1000;
    *minor = version() % 1000 / 10;
    return SUCCESS;
}

EXPORT int nvrtcGetNumSupportedArchs(int *count) {
    *count = list_cards((int[CARD_COUNT]){0});
    return SUCCESS;
}

EXPORT int nvrtcGetSupportedArchs(int *cards) {
    list_cards(cards);
    return SUCCESS;
}

EXPORT int nvrtcCreateProgram(program **made, const char *source, const char *name, int header_count,
                              const char **headers, const char **header_names) {
    (void)name, (void)headers, (void)header_names;
    if (!made) return INVALID_PROGRAM;
    if (!source || header_count) return INVALID_INPUT;
    *made = calloc(1, sizeof **made);
    (*made)->source = strdup(source);
    return SUCCESS;
}

EXPORT int nvrtcDestroyProgram(program **own) {
    if (!own || !*own) return INVALID_PROGRAM;
    free((*own)->source);
    free((*own)->cubin);
    free((*own)->ptx);
    free(*own);
    *own = NULL;
    return SUCCESS;
}

static char *image_of(const program *own, const char *kind, int card, bool flushes) {
    char *image;
    if (asprintf(&image, IMAGE_LINE "%s", kind, version(), card, flushes, own->source) < 0) abort();
    return image;
}

EXPORT int nvrtcCompileProgram(program *own, int option_count, const char **options) {
    if (!own) return INVALID_PROGRAM;
    int card = version() < 13000 ? 52 : 75;
    bool is_real_card = false, flushes = false;
    for (int number = 0; number < option_count; number++) {
        const char *option = options[number];
        is_real_card |= sscanf(option, "--gpu-architecture=sm_%d", &card) || sscanf(option, "-arch=sm_%d", &card);
        if (!sscanf(option, "--gpu-architecture=compute_%d", &card)) sscanf(option, "-arch=compute_%d", &card);
        flushes |= !strcmp(option, "--ftz=true") || !strcmp(option, "-ftz=true");
    }
    if (!is_supported(card)) {
        strcpy(own->library.log, "nvrtc: error: invalid value for --gpu-architecture (-arch)");
        return INVALID_OPTION;
    }
    if (!build_for_host(own->source, &own->library)) return COMPILATION;
    own->ptx = image_of(own, "ptx", card, flushes);
    own->cubin = is_real_card ? image_of(own, "cubin", card, flushes) : NULL;
    return SUCCESS;
}

static size_t size_of(const char *text) { return text ? strlen(text) + 1 : 0; }

#define RESULT(name, field)                                             \
    EXPORT int nvrtcGet##name##Size(const program *own, size_t *size) { \
        if (!own) return INVALID_PROGRAM;                               \
        *size = size_of(own->field);                                    \
        return SUCCESS;                                                 \
    }                                                                   \
    EXPORT int nvrtcGet##name(const program *own, char *result) {       \
        if (!own) return INVALID_PROGRAM;                               \
        if (size_of(own->field)) strcpy(result, own->field);            \
        return SUCCESS;                                                 \
    }

RESULT(CUBIN, cubin)
RESULT(PTX, ptx)
RESULT(ProgramLog, library.log)
