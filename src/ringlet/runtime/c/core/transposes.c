#include "transposes.h"

#if defined(__has_builtin) && (defined(__SSE2__) || defined(__ARM_NEON) || defined(__wasm_simd128__))
#if __has_builtin(__builtin_shufflevector)
#define HAS_SHUFFLES
#endif
#endif

#ifdef HAS_SHUFFLES
#define LANES 4

typedef uint32_t word_vector __attribute__((vector_size(LANES * WORD), aligned(1), may_alias));

static inline word_vector load_words(const char *from) { return *(const word_vector *)from; }
static inline void store_words(char *to, word_vector words) { *(word_vector *)to = words; }
static inline word_vector zip_low(word_vector a, word_vector b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); }
static inline word_vector zip_high(word_vector a, word_vector b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); }

/* Where a count is no multiple of the lanes, the last block overlaps the one before it. */
static inline int64_t block_start(int64_t start, int64_t count) { return least(start, count - LANES); }

static inline void transpose_block(char *to, int64_t to_stride, const char *from, int64_t from_stride) {
    word_vector first = load_words(from);
    word_vector second = load_words(from + from_stride);
    word_vector third = load_words(from + 2 * from_stride);
    word_vector fourth = load_words(from + 3 * from_stride);
    word_vector even_low = zip_low(first, third);
    word_vector even_high = zip_high(first, third);
    word_vector odd_low = zip_low(second, fourth);
    word_vector odd_high = zip_high(second, fourth);
    store_words(to, zip_low(even_low, odd_low));
    store_words(to + to_stride, zip_high(even_low, odd_low));
    store_words(to + 2 * to_stride, zip_low(even_high, odd_high));
    store_words(to + 3 * to_stride, zip_high(even_high, odd_high));
}

static void transpose_blocks(char *to, const char *from, copy_loop rows, copy_loop columns) {
    for (int64_t next_row = 0; next_row < rows.count; next_row += LANES) {
        int64_t row = block_start(next_row, rows.count);
        for (int64_t next_column = 0; next_column < columns.count; next_column += LANES) {
            int64_t column = block_start(next_column, columns.count);
            transpose_block(to + row * rows.to + column * WORD, rows.to, from + column * columns.from + row * WORD,
                            columns.from);
        }
    }
}

/* Two planes become pairs, such as complex numbers or stereo samples. */
static void interleave(char *to, const char *from, int64_t plane_stride, int64_t count) {
    for (int64_t next = 0; next < count; next += LANES) {
        int64_t pair = block_start(next, count);
        word_vector first = load_words(from + pair * WORD);
        word_vector second = load_words(from + pair * WORD + plane_stride);
        store_words(to + 2 * pair * WORD, zip_low(first, second));
        store_words(to + (2 * pair + LANES) * WORD, zip_high(first, second));
    }
}

static void deinterleave(char *to, int64_t plane_stride, const char *from, int64_t count) {
    for (int64_t next = 0; next < count; next += LANES) {
        int64_t pair = block_start(next, count);
        word_vector low = load_words(from + 2 * pair * WORD);
        word_vector high = load_words(from + (2 * pair + LANES) * WORD);
        store_words(to + pair * WORD, __builtin_shufflevector(low, high, 0, 2, 4, 6));
        store_words(to + pair * WORD + plane_stride, __builtin_shufflevector(low, high, 1, 3, 5, 7));
    }
}

/* False if the shape suits no vector code. */
static bool transpose_vectors(char *to, const char *from, copy_loop rows, copy_loop columns) {
    if (rows.count >= LANES && columns.count >= LANES)
        transpose_blocks(to, from, rows, columns);
    else if (rows.count >= LANES && columns.count == 2 && rows.to == 2 * WORD)
        interleave(to, from, columns.from, rows.count);
    else if (columns.count >= LANES && rows.count == 2 && columns.from == 2 * WORD)
        deinterleave(to, rows.to, from, columns.count);
    else
        return false;
    return true;
}
#endif

void transpose_words(char *to, const char *from, copy_loop rows, copy_loop columns) {
#ifdef HAS_SHUFFLES
    if (transpose_vectors(to, from, rows, columns)) return;
#endif
    copy_loop longer = rows.count > columns.count ? rows : columns;
    copy_loop shorter = rows.count > columns.count ? columns : rows;
    for (int64_t index = 0; index < shorter.count; index++)
        copy_pieces(to + index * shorter.to, from + index * shorter.from, longer, WORD);
}
