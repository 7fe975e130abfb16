#include "copies.h"

#include "transposes.h"

/* A copy as a nest of loops, the outermost first, around a run of bytes that is contiguous on both sides. */
typedef struct {
    copy_loop loops[RINGLET_MAX_RANK];
    int32_t depth;
    int64_t run;
} copy_nest;

/* Keeps the loops in the order in which the target is written from front to back. */
static void insert_loop(copy_nest *nest, copy_loop loop) {
    int32_t place = nest->depth++;
    for (; place > 0 && nest->loops[place - 1].to < loop.to; place--) nest->loops[place] = nest->loops[place - 1];
    nest->loops[place] = loop;
}

static bool continues(copy_loop outer, copy_loop inner) {
    return outer.to == inner.count * inner.to && outer.from == inner.count * inner.from;
}

static void merge_loops(copy_nest *nest) {
    int32_t depth = 0;
    for (int32_t level = 0; level < nest->depth; level++) {
        copy_loop loop = nest->loops[level];
        if (depth && continues(nest->loops[depth - 1], loop)) loop.count *= nest->loops[--depth].count;
        nest->loops[depth++] = loop;
    }
    copy_loop bytes = {nest->run, 1, 1};
    if (depth && continues(nest->loops[depth - 1], bytes)) nest->run *= nest->loops[--depth].count;
    nest->depth = depth;
}

/* False if there is nothing to copy. `count` takes the place of the size along `axis`, which may be -1. */
static bool plan_copy(copy_nest *nest, const ringlet_tensor *to, const ringlet_tensor *from, int32_t axis,
                      int64_t count) {
    nest->depth = 0;
    nest->run = (int64_t)type_bytes(from->type);
    for (int32_t other = 0; other < from->rank; other++) {
        int64_t size = other == axis ? count : from->shape[other];
        if (size < 1) return false;
        if (size > 1) insert_loop(nest, (copy_loop){size, to->strides[other], from->strides[other]});
    }
    merge_loops(nest);
    return true;
}

/* Where the two sides are dense along different axes, puts the source's next to the target's, which is innermost. */
static bool arrange_transpose(copy_nest *nest) {
    int32_t inner = nest->depth - 1;
    if (nest->run != WORD || inner < 1 || nest->loops[inner].to != WORD) return false;
    for (int32_t level = 0; level < inner; level++) {
        copy_loop dense = nest->loops[level];
        if (dense.from != WORD) continue;
        nest->loops[level] = nest->loops[inner - 1];
        nest->loops[inner - 1] = dense;
        return true;
    }
    return false;
}

static void copy_runs(char *to, const char *from, copy_loop loop, int64_t run) {
    /* A size that the C compiler knows makes each copy one move. */
    if (run == 1)
        copy_pieces(to, from, loop, 1);
    else if (run == 2)
        copy_pieces(to, from, loop, 2);
    else if (run == 4)
        copy_pieces(to, from, loop, 4);
    else if (run == 8)
        copy_pieces(to, from, loop, 8);
    else if (run == 16)
        copy_pieces(to, from, loop, 16);
    else
        copy_pieces(to, from, loop, (size_t)run);
}

static void copy_level(char *to, const char *from, const copy_nest *nest, int32_t level, bool is_transpose) {
    const copy_loop *loop = &nest->loops[level];
    int32_t remaining = nest->depth - level;
    if (remaining == 1) {
        copy_runs(to, from, *loop, nest->run);
    } else if (remaining == 2 && is_transpose) {
        transpose_words(to, from, loop[0], loop[1]);
    } else {
        for (int64_t index = 0; index < loop->count; index++)
            copy_level(to + index * loop->to, from + index * loop->from, nest, level + 1, is_transpose);
    }
}

static void run_copy(char *to, const char *from, copy_nest *nest) {
    if (nest->depth)
        copy_level(to, from, nest, 0, arrange_transpose(nest));
    else
        memmove(to, from, (size_t)nest->run);
}

void copy_tensor(const ringlet_tensor *to, const ringlet_tensor *from) {
    copy_nest nest;
    if (plan_copy(&nest, to, from, -1, 0)) run_copy(to->data, from->data, &nest);
}

void copy_frames(const ringlet_tensor *to, int64_t to_start, const ringlet_tensor *from, int64_t from_start,
                 int32_t axis, int64_t count) {
    copy_nest nest;
    if (!plan_copy(&nest, to, from, axis, count)) return;
    char *target = (char *)to->data + to_start * to->strides[axis];
    const char *source = (const char *)from->data + from_start * from->strides[axis];
    run_copy(target, source, &nest);
}

static void clear_level(char *to, const copy_nest *nest, int32_t level) {
    if (level == nest->depth) {
        memset(to, 0, (size_t)nest->run);
        return;
    }
    const copy_loop *loop = &nest->loops[level];
    for (int64_t index = 0; index < loop->count; index++) clear_level(to + index * loop->to, nest, level + 1);
}

void clear_tensor(const ringlet_tensor *tensor) {
    copy_nest nest;
    if (plan_copy(&nest, tensor, tensor, -1, 0)) clear_level(tensor->data, &nest, 0);
}
