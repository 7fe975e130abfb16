#include "image.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "decode.h"

#define MAGIC 0x5850537Fu /* the bytes 0x7F, S, P, X; no instruction has the opcode 0x7F */
#define FLAG_RUNS_ONLY_AT_ZERO 1u
#define LARGEST_FILE_BYTES (64 << 20)

enum {
    MAGIC_WORD, CHECKSUM_WORD, VERSION_WORD, FLAGS_WORD, CODE_SIZE_WORD, DATA_ADDRESS_WORD, DATA_SIZE_WORD, HEADER_WORDS
};

static const char *read_whole(int file, uint32_t **words, size_t *size) {
    struct stat status;
    if (fstat(file, &status)) return strerror(errno);
    if (!S_ISREG(status.st_mode)) return "it is not a regular file";
    if (status.st_size > LARGEST_FILE_BYTES) return "it is too large to be an image";
    *size = (size_t)status.st_size;
    if (!(*words = malloc(*size + 1))) return strerror(ENOMEM);
    for (size_t filled = 0; filled < *size;) {
        ssize_t count = read(file, (char *)*words + filled, *size - filled);
        if (count > 0) filled += (size_t)count;
        else if (!count) return "it shrank while it was read";
        else if (errno != EINTR) return strerror(errno);
    }
    return NULL;
}

const char *image_read_file(const char *path, uint32_t **words, size_t *size) {
    *words = NULL;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY); /* a pipe must not block */
    if (file < 0) return strerror(errno);
    const char *problem = read_whole(file, words, size);
    close(file);
    if (problem) {
        free(*words);
        *words = NULL;
    }
    return problem;
}

/* CRC-32, as in zlib. */
static uint32_t checksum(const uint32_t *words, size_t count) {
    uint32_t sum = ~0u;
    for (size_t index = 0; index < count; index++) {
        sum ^= words[index];
        for (int bit = 0; bit < 32; bit++) sum = sum >> 1 ^ (sum & 1 ? 0xEDB88320u : 0);
    }
    return ~sum;
}

const char *image_parse(const uint32_t *words, size_t size, image *parsed) {
    size_t count = size / 4;
    if (!size) return "it is empty";
    if (size % 4) return "its size is not a whole number of 32-bit words";
    if (words[MAGIC_WORD] != MAGIC) {
        if (!has_known_opcode(words[0])) return "it starts with neither an instruction nor an image header";
        *parsed = (image){.code = words, .code_words = (uint32_t)count};
        return NULL;
    }
    if (count < HEADER_WORDS) return "its header is cut short";
    if (words[VERSION_WORD] != 1 || words[FLAGS_WORD] & ~FLAG_RUNS_ONLY_AT_ZERO) return "its format is unknown";
    uint32_t code_words = words[CODE_SIZE_WORD], data_words = words[DATA_SIZE_WORD];
    if ((uint64_t)code_words + data_words != count - HEADER_WORDS) return "its size is not what its header says";
    if (checksum(words + VERSION_WORD, count - VERSION_WORD) != words[CHECKSUM_WORD]) return "its checksum is wrong";
    if (!code_words) return "it has no code";
    *parsed = (image){
        .code = words + HEADER_WORDS,
        .code_words = code_words,
        .data = words + HEADER_WORDS + code_words,
        .data_address = words[DATA_ADDRESS_WORD],
        .data_words = data_words,
        .runs_only_at_zero = words[FLAGS_WORD] & FLAG_RUNS_ONLY_AT_ZERO,
    };
    return NULL;
}
