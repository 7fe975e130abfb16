/* Sorting and selecting. The caller gives all memory. Lists that are shorter than their room are padded with zeros. */

/* Rows of `width` keys, which are f64 or i64. NaN is the largest number. */
typedef struct {
    const void *keys;
    intptr_t width;
    int is_real, is_descending;
} ranking;

ROUTINE int compare_rows(const ranking *by, i64 left, i64 right) {
    for (intptr_t column = 0; column < by->width; column++) {
        i64 first = left * by->width + column, second = right * by->width + column;
        int order;
        if (by->is_real) {
            f64 a = ((const f64 *)by->keys)[first], b = ((const f64 *)by->keys)[second];
            order = a != a || b != b ? (a != a) - (b != b) : (a > b) - (a < b);
        } else {
            i64 a = ((const i64 *)by->keys)[first], b = ((const i64 *)by->keys)[second];
            order = (a > b) - (a < b);
        }
        if (order) return by->is_descending ? -order : order;
    }
    return 0;
}

/* Equal rows keep their order. */
INLINE int row_precedes(const ranking *by, i64 left, i64 right) {
    int order = compare_rows(by, left, right);
    return order ? order < 0 : left < right;
}

ROUTINE void sift_down(const ranking *by, i64 *heap, intptr_t size, intptr_t place) {
    i64 row = heap[place];
    while (place < size / 2) {
        intptr_t child = 2 * place + 1;
        child += child + 1 < size && row_precedes(by, heap[child + 1], heap[child]);
        if (!row_precedes(by, heap[child], row)) break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = row;
}

ROUTINE void make_heap(const ranking *by, i64 *heap, intptr_t size) {
    for (intptr_t place = size / 2; place-- > 0;) sift_down(by, heap, size, place);
}

ROUTINE i64 pop_heap(const ranking *by, i64 *heap, intptr_t *size) {
    i64 first = heap[0];
    heap[0] = heap[--*size];
    sift_down(by, heap, *size, 0);
    return first;
}

/* The positions of the first `wanted` keys in sorted order. */
ROUTINE void leading_positions(const void *keys, i64 *positions, i64 *heap, intptr_t size, intptr_t wanted, int is_real,
                               int is_descending) {
    ranking by = {keys, 1, is_real, is_descending};
    for (intptr_t row = 0; row < size; row++) heap[row] = row;
    make_heap(&by, heap, size);
    for (intptr_t number = 0; number < wanted; number++) positions[number] = pop_heap(&by, heap, &size);
}

/* For each place, the last of the targets that names it, or -1. */
INLINE void last_writers(const i64 *targets, i64 *writers, intptr_t count, intptr_t places) {
    memset(writers, -1, (size_t)places * sizeof *writers);
    for (intptr_t number = 0; number < count; number++) writers[targets[number]] = number;
}

INLINE void copy_bytes(const void *source, void *result, intptr_t size) { memcpy(result, source, (size_t)size); }

ROUTINE void true_positions(const u8 *mask, i64 *positions, i64 *count, intptr_t size) {
    intptr_t found = 0;
    for (intptr_t place = 0; place < size; place++)
        if (mask[place]) positions[found++] = place;
    memset(positions + found, 0, (size_t)(size - found) * sizeof *positions);
    *count = found;
}

/* For each distinct row, where it first occurs and how often; and for each row, the number of its distinct row. */
ROUTINE void distinct_rows(const void *keys, i64 *firsts, i64 *numbers, i64 *repeats, i64 *count, i64 *heap,
                           intptr_t size, intptr_t width, int is_real, int is_sorted) {
    ranking by = {keys, width, is_real, 0};
    intptr_t found = 0;
    for (intptr_t row = 0; row < size; row++) heap[row] = row, repeats[row] = 0;
    make_heap(&by, heap, size);
    for (intptr_t left = size; left;) {
        i64 row = pop_heap(&by, heap, &left);
        if (!found || compare_rows(&by, firsts[found - 1], row)) firsts[found++] = row;
        numbers[row] = found - 1;
    }
    if (!is_sorted) {
        i64 *renumbered = heap, seen = 0;
        memset(renumbered, -1, (size_t)found * sizeof *renumbered);
        for (intptr_t row = 0; row < size; row++) {
            if (renumbered[numbers[row]] < 0) firsts[seen] = row, renumbered[numbers[row]] = seen++;
            numbers[row] = renumbered[numbers[row]];
        }
    }
    for (intptr_t row = 0; row < size; row++) repeats[numbers[row]]++;
    memset(firsts + found, 0, (size_t)(size - found) * sizeof *firsts);
    *count = found;
}

/* A box is its lower corner and then its upper one. */
INLINE int boxes_overlap(const f32 *a, const f32 *b, f32 limit) {
    f32 height = (a[2] < b[2] ? a[2] : b[2]) - (a[0] > b[0] ? a[0] : b[0]);
    f32 width = (a[3] < b[3] ? a[3] : b[3]) - (a[1] > b[1] ? a[1] : b[1]);
    if (!(height > 0 && width > 0)) return 0;
    f32 shared = height * width, areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
    return shared / (areas - shared) > limit;
}

/* Keeps the best boxes of each image and class that overlap no better one, as rows of (image, class, box). A box whose
 * score is NaN is no candidate. */
ROUTINE void suppress_boxes(const f32 *boxes, const f64 *scores, const i64 *most, const f32 *overlap, i64 *rows,
                            i64 *count, i64 *heap, intptr_t images, intptr_t classes, intptr_t size, intptr_t room) {
    intptr_t found = 0;
    for (intptr_t list = 0; list < images * classes; list++, scores += size) {
        const f32 *own = boxes + list / classes * size * 4;
        ranking by = {scores, 1, 1, 1};
        intptr_t left = 0, start = found;
        for (intptr_t box = 0; box < size; box++)
            if (scores[box] == scores[box]) heap[left++] = box;
        make_heap(&by, heap, left);
        while (left && found - start < *most) {
            i64 box = pop_heap(&by, heap, &left);
            intptr_t kept = start;
            while (kept < found && !boxes_overlap(own + 4 * box, own + 4 * rows[3 * kept + 2], *overlap)) kept++;
            if (kept < found) continue;
            i64 *row = rows + 3 * found++;
            row[0] = list / classes, row[1] = list % classes, row[2] = box;
        }
    }
    memset(rows + 3 * found, 0, (size_t)(room - found) * 3 * sizeof *rows);
    *count = found;
}
