/* What the stand-in's operators compute, from their definitions. */
#include <math.h>
#include <string.h>

#include "standin.h"

/* Steps through a shape's positions, and gives false after the last. */
static bool advance(int64_t *at, const int64_t *shape, int rank) {
    while (rank--) {
        if (++at[rank] < shape[rank]) return true;
        at[rank] = 0;
    }
    return false;
}

#define EACH(at, own) for (int64_t at[8] = {0}, more = 1; more; more = advance(at, (own)->shape, (own)->rank))

/* Broadcasts to a position with `rank` axes. */
static float *element(const tensor *own, const int64_t *at, int rank) {
    float *found = own->data;
    for (int axis = 0; axis < own->rank; axis++)
        if (own->shape[axis] > 1) found += at[rank - own->rank + axis] * own->strides[axis];
    return found;
}

static void spoil_workspace(const work *work) { memset(work->to, 0xFF, work->bytes); }

/* The lower precisions all keep ten bits of a factor's fraction. */
static double factor(const work *work, int number, const int64_t *at) {
    int exponent;
    double value = *element(&work->inputs[number], at, work->output.rank);
    if (!work->precision) return value;
    double fraction = frexp(value, &exponent);
    return ldexp(rint(fraction * 2048) / 2048, exponent);
}

static float applied(const char *name, float self, float other) {
    if (!strncmp(name, "Add", 3)) return self + other;
    if (!strncmp(name, "Sub", 3)) return self - other;
    if (!strncmp(name, "Mul", 3)) return self * other;
    if (!strncmp(name, "Div", 3)) return self / other;
    if (!strcmp(name, "Relu")) return self < 0 ? 0 : self;
    if (!strcmp(name, "Sigmoid")) return 1 / (1 + expf(-self));
    return !strcmp(name, "Tanh") ? tanhf(self) : expf(self);
}

void elementwise(const work *work) {
    int rank = work->output.rank;
    EACH(at, &work->output) {
        float other = work->inputs[1].rank ? *element(&work->inputs[1], at, rank) : work->other;
        *element(&work->output, at, rank) = applied(work->name, *element(work->inputs, at, rank), work->alpha * other);
    }
}

void reduce_sum(const work *work) {
    const tensor *input = work->inputs, *output = &work->output;
    spoil_workspace(work);
    EACH(at, output) { *element(output, at, output->rank) = 0; }
    EACH(at, input) {
        int64_t kept[8];
        for (int axis = 0, count = 0; axis < input->rank; axis++)
            if (!(work->summed >> axis & 1)) kept[count++] = at[axis];
        *element(output, kept, output->rank) += *element(input, at, input->rank);
    }
}

void matmul(const work *work) {
    const tensor *first = work->inputs, *bias = first + 2;
    int rank = work->output.rank;
    spoil_workspace(work);
    EACH(at, &work->output) {
        int64_t left[8], right[8];
        memcpy(left, at, sizeof left), memcpy(right, at, sizeof right);
        double total = 0;
        for (int64_t inner = 0; inner < first->shape[first->rank - 1]; inner++) {
            left[rank - 1] = right[rank - 2] = inner;
            total += factor(work, 0, left) * factor(work, 1, right);
        }
        total = work->alpha * total + (bias->rank ? work->beta * *element(bias, at, rank) : 0);
        *element(&work->output, at, rank) = (float)total;
    }
}

void convolution(const work *work) {
    const tensor *input = work->inputs, *bias = input + 2, *output = &work->output;
    tensor filter = work->inputs[1];
    filter.shape[0] = 1;
    spoil_workspace(work);
    EACH(at, output) {
        double total = bias->rank ? *element(bias, at + 1, 1) : 0;
        EACH(tap, &filter) {
            int64_t group = at[1] / (output->shape[1] / work->groups);
            int64_t read[8] = {at[0], group * filter.shape[1] + tap[1]}, weight[8] = {at[1], tap[1]};
            bool is_inside = true;
            for (int axis = 2; axis < output->rank; axis++) {
                weight[axis] = tap[axis];
                read[axis] = at[axis] * work->strides[axis - 2] + tap[axis] * work->dilations[axis - 2] -
                             work->padding[axis - 2];
                is_inside &= read[axis] >= 0 && read[axis] < input->shape[axis];
            }
            if (is_inside) total += factor(work, 0, read) * factor(work, 1, weight);
        }
        *element(output, at, output->rank) = (float)total;
    }
}
