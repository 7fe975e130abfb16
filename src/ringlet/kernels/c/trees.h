/* Finds the leaf that one row reaches in each tree. A node is the number of a split, or the complement of a leaf's.
 * A split is the column that it tests, its two children, and the bytes of its threshold.
 *
 * A block of trees goes down a level at a time, and those that have arrived drop out. No branch depends on a test, and
 * the processor overlaps the loads of different trees. */
#define TREE_BLOCK 128
#define DESCEND_TREES(T)                                                                                       \
    ROUTINE void descend_trees_##T(const T *row, const i32 *splits, const i32 *roots, i32 *nodes, i32 count) { \
        for (i32 first = 0; first < count; first += TREE_BLOCK) {                                              \
            i32 waiting[TREE_BLOCK], left = 0;                                                                 \
            for (i32 tree = first; tree < count && tree < first + TREE_BLOCK; tree++) {                        \
                nodes[tree] = roots[tree];                                                                     \
                waiting[left] = tree;                                                                          \
                left += roots[tree] >= 0;                                                                      \
            }                                                                                                  \
            while (left) {                                                                                     \
                i32 kept = 0;                                                                                  \
                for (i32 place = 0; place < left; place++) {                                                   \
                    i32 tree = waiting[place];                                                                 \
                    const i32 *split = splits + (intptr_t)nodes[tree] * (3 + sizeof(T) / sizeof(i32));         \
                    T threshold;                                                                               \
                    memcpy(&threshold, split + 3, sizeof threshold);                                           \
                    i32 child = split[2 - (row[split[0]] <= threshold)];                                       \
                    nodes[tree] = child;                                                                       \
                    waiting[kept] = tree;                                                                      \
                    kept += child >= 0;                                                                        \
                }                                                                                              \
                left = kept;                                                                                   \
            }                                                                                                  \
        }                                                                                                      \
        for (i32 tree = 0; tree < count; tree++) nodes[tree] = ~nodes[tree];                                   \
    }

DESCEND_TREES(f32)
DESCEND_TREES(f64)

#undef DESCEND_TREES
#undef TREE_BLOCK
