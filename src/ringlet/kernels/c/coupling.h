/* Probabilities of classes from their contests in pairs, by the second method of Wu, Lin and Weng. */

INLINE f32 coupling_row(const f32 *form, const f32 *shares, i32 row, i32 count) {
    f32 total = 0;
    for (i32 column = 0; column < count; column++) total += form[(intptr_t)row * count + column] * shares[column];
    return total;
}

INLINE f32 coupling_value(const f32 *form, const f32 *shares, i32 count) {
    f32 total = 0;
    for (i32 row = 0; row < count; row++) total += shares[row] * coupling_row(form, shares, row, count);
    return total;
}

/* Minimises a quadratic form over shares that add up to 1, one at a time. It stops early, where LIBSVM does. */
ROUTINE void couple_classes(const f32 *form, f32 *shares, i32 count) {
    const f32 tolerance = 0.005f / (f32)count;
    for (i32 row = 0; row < count; row++) shares[row] = 1.0f / (f32)count;
    for (int sweep = 0; sweep < 100; sweep++) {
        const f32 value = coupling_value(form, shares, count);
        int is_settled = 1;
        for (i32 row = 0; row < count; row++) {
            const f32 gap = value - coupling_row(form, shares, row, count);
            is_settled &= -tolerance < gap && gap < tolerance;
        }
        if (is_settled) return;
        for (i32 row = 0; row < count; row++) {
            const f32 gap = coupling_value(form, shares, count) - coupling_row(form, shares, row, count);
            const f32 move = gap / form[(intptr_t)row * count + row];
            shares[row] += move;
            for (i32 other = 0; other < count; other++) shares[other] /= 1 + move;
        }
    }
}
