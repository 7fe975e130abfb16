/* Reads .spex images: either bare instruction words, or a header followed by code and initialised data. */
#ifndef IMAGE_H
#define IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Points into the words that it was parsed from. */
typedef struct image {
    const uint32_t *code, *data;
    uint32_t code_words, data_address, data_words;
    bool runs_only_at_zero;
} image;

/* Each gives NULL, or what is wrong with the file. The caller frees `*words`, which is NULL after a failure. */
const char *image_read_file(const char *path, uint32_t **words, size_t *size);
const char *image_parse(const uint32_t *words, size_t size, image *parsed);

#endif
