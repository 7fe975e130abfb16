/* The stand-in's descriptors, and the two phases of its operators. */
#include <string.h>

#include "standin.h"

enum { NCHW = 0, ND = 2, NCDHW = 30, NCL = 47 };

static int check_tensor(tensor *own, int type, int64_t offset, int64_t stored, char *address) {
    REQUIRE(type == 0, REFUSED, "only FLOAT is modelled");
    REQUIRE((uintptr_t)address % 32 == 0, BAD_PARAMETER, "the data is not aligned");
    int64_t last = offset;
    for (int axis = 0; axis < own->rank; axis++) {
        REQUIRE(own->strides[axis] >= 0 && own->shape[axis] > 0, BAD_PARAMETER, "a negative stride or an empty axis");
        last += (own->shape[axis] - 1) * own->strides[axis];
    }
    REQUIRE(offset >= 0 && last < stored, BAD_PARAMETER, "the view leaves its storage");
    own->memory = memory_at(address, (size_t)stored * sizeof(float), DEVICE_MEMORY);
    REQUIRE(own->memory, BAD_PARAMETER, "outside device memory");
    own->data = (float *)(own->memory->contents + (address - own->memory->address)) + offset;
    return 0;
}

EXPORT object *aclCreateTensor(const int64_t *shape, uint64_t rank, int type, const int64_t *strides, int64_t offset,
                               int format, const int64_t *storage, uint64_t storage_rank, char *address) {
    ENTER_AS(__func__, false, NULL);
    if (rank > 8) return breach(REFUSED, "too many axes"), NULL;
    tensor own = {.rank = (int)rank, .format = format};
    memcpy(own.shape, shape, rank * sizeof *shape);
    memcpy(own.strides, strides, rank * sizeof *strides);
    int64_t stored = 1;
    while (storage_rank) stored *= storage[--storage_rank];
    if (check_tensor(&own, type, offset, stored, address)) return NULL;
    object *made = create(TENSOR);
    made->tensor = own;
    return made;
}

EXPORT object *aclCreateScalar(float *value, int type) {
    ENTER_AS(__func__, false, NULL);
    if (type) return breach(REFUSED, "only FLOAT is modelled"), NULL;
    object *made = create(SCALAR);
    made->value = *value;
    return made;
}

EXPORT object *aclCreateIntArray(const int64_t *values, uint64_t count) {
    ENTER_AS(__func__, false, NULL);
    if (count > 8) return breach(REFUSED, "too many axes"), NULL;
    object *made = create(INTEGERS);
    memcpy(made->values, values, count * sizeof *values);
    made->count = (int)count;
    return made;
}

#define DESTROYER(name, kind)         \
    EXPORT int name(object *handle) { \
        ENTER(false);                 \
        return destroy(handle, kind); \
    }
DESTROYER(aclDestroyTensor, TENSOR)
DESTROYER(aclDestroyScalar, SCALAR)
DESTROYER(aclDestroyIntArray, INTEGERS)

EXPORT int aclSetAclOpExecutorRepeatable(object *executor) {
    ENTER(false);
    REQUIRE(is_live(executor, EXECUTOR), NULL_ARGUMENT, "the executor is spent");
    executor->is_repeatable = true;
    return 0;
}

EXPORT int aclDestroyAclOpExecutor(object *executor) {
    ENTER(false);
    REQUIRE(is_live(executor, EXECUTOR) && executor->is_repeatable, NULL_ARGUMENT, "not a repeatable executor");
    return destroy(executor, EXECUTOR);
}

static int64_t size_from_end(const tensor *own, int axis) {
    return axis > own->rank ? 1 : own->shape[own->rank - axis];
}

/* Whether the output is the two inputs broadcast together, leaving out the last few axes. */
static bool broadcasts(const tensor *first, const tensor *second, const tensor *output, int left_out) {
    for (int axis = left_out + 1; axis <= 8; axis++) {
        int64_t one = size_from_end(first, axis), other = size_from_end(second, axis);
        if ((one != other && one != 1 && other != 1) || size_from_end(output, axis) != (one > other ? one : other))
            return false;
    }
    return output->rank == (first->rank > second->rank ? first->rank : second->rank);
}

enum { KEEP_DTYPE = 0, USE_HF32 = 3 };

static bool has_precision(int precision) {
    bool is_first_generation = card == CARD_310P || card == CARD_910;
    return !is_first_generation || (precision != KEEP_DTYPE && precision != USE_HF32);
}

/* What only some cards lack is a refusal, and no breach: a program may ask. */
static int check_card_convolves(int rank, int precision) {
    enum { UNSUPPORTED_SHAPE = 561103 };
    if (card == CARD_910) return refuse(REFUSED, "this card has no Convolution");
    bool lacks_float32 = card == CARD_A2_BY_THE_MANUAL || card == CARD_310B;
    if (!has_precision(precision) || (lacks_float32 && precision == KEEP_DTYPE))
        return refuse(REFUSED, "this card has no such cubeMathType");
    if (card == CARD_310B && rank != 4) return refuse(REFUSED, "this card convolves only in 2-D");
    return card == CARD_310P && rank == 5 ? refuse(UNSUPPORTED_SHAPE, "this card takes 3-D only in FLOAT16") : 0;
}

static int check_matmul(const work *own) {
    const tensor *left = own->inputs, *right = left + 1, *bias = left + 2, *output = &own->output;
    REQUIRE(left->rank >= 2 && right->rank >= 2 && output->rank <= 6, REFUSED, "only ranks 2 to 6 are modelled");
    REQUIRE(size_from_end(left, 1) == size_from_end(right, 2) && size_from_end(left, 2) == size_from_end(output, 2) &&
                size_from_end(right, 1) == size_from_end(output, 1) && broadcasts(left, right, output, 2),
            REFUSED, "the shapes do not fit");
    REQUIRE(!bias->rank || (output->rank == 2 && broadcasts(bias, output, output, 0)), REFUSED, "bad addend");
    return has_precision(own->precision) ? 0 : refuse(REFUSED, "this card has no such cubeMathType");
}

static int check_convolution(const work *own) {
    const tensor *input = own->inputs, *weight = input + 1, *bias = input + 2, *output = &own->output;
    int rank = input->rank, format = rank == 3 ? NCL : rank == 4 ? NCHW : NCDHW;
    REQUIRE(rank >= 3 && rank <= 5 && weight->rank == rank && output->rank == rank, REFUSED, "bad rank");
    REQUIRE(input->format == format && weight->format == format && output->format == format, REFUSED, "bad format");
    REQUIRE(input->shape[1] == weight->shape[1] * own->groups && weight->shape[0] % own->groups == 0 &&
                output->shape[0] == input->shape[0] && output->shape[1] == weight->shape[0] &&
                (!bias->rank || (bias->rank == 1 && bias->shape[0] == weight->shape[0])),
            REFUSED, "the channels do not fit");
    for (int axis = 0; axis < rank; axis++) {
        int64_t side = input->shape[axis], taps = weight->shape[axis];
        REQUIRE(side <= 1000000 && taps <= 1000000, REFUSED, "a dimension is too large");
        if (axis < 2) continue;
        REQUIRE(side <= 4096 && taps <= 255 && own->padding[axis - 2] <= 255, REFUSED, "a side is too large");
        bool is_limited = rank == 5 && axis > 2;
        REQUIRE(!is_limited || (own->strides[axis - 2] <= 63 && own->dilations[axis - 2] <= 255), REFUSED,
                "a 3-D stride or dilation is too large");
        int64_t room = side + 2 * own->padding[axis - 2] - (taps - 1) * own->dilations[axis - 2] - 1;
        REQUIRE(room >= 0 && output->shape[axis] == room / own->strides[axis - 2] + 1, REFUSED, "bad output shape");
    }
    return check_card_convolves(rank, own->precision);
}

static int check_shapes(const work *own) {
    const tensor *input = own->inputs, *output = &own->output;
    if (own->perform == matmul) return check_matmul(own);
    if (own->perform == convolution) return check_convolution(own);
    tensor kept = *input;
    kept.rank = 0;
    for (int axis = 0; axis < input->rank; axis++)
        if (!(own->summed >> axis & 1)) kept.shape[kept.rank++] = input->shape[axis];
    REQUIRE(broadcasts(&kept, input + 1, output, 0), REFUSED, "the shapes do not fit");
    return 0;
}

/* Every operator but an elementwise one asks for a workspace, whose size varies. */
static int prepare(work own, object *const inputs[3], object *output, uint64_t *bytes, object **executor) {
    for (int at = 0; at < 4; at++) {
        object *given = at < 3 ? inputs[at] : output;
        if (!given && (at == 1 || at == 2)) continue;
        REQUIRE(is_live(given, TENSOR), NULL_ARGUMENT, "a tensor is not live");
        REQUIRE(given->tensor.format == ND || (own.perform == convolution && at != 2), REFUSED, "bad format");
        *(at < 3 ? &own.inputs[at] : &own.output) = given->tensor;
        own.uses[at] = given->tensor.memory;
    }
    own.bytes = own.perform == elementwise ? 0 : sizeof(float);
    for (int axis = 0; axis < own.output.rank; axis++) {
        REQUIRE(own.output.strides[axis] || own.output.shape[axis] == 1, REFUSED, "the output overlaps itself");
        own.bytes *= (size_t)own.output.shape[axis];
    }
    REQUIRE(own.precision >= 0 && own.precision <= 3, REFUSED, "bad cubeMathType");
    int status = check_shapes(&own);
    if (status) return status;
    (*executor = create(EXECUTOR))->prepared = own;
    *bytes = own.bytes;
    return 0;
}

static int run(const char *name, char *workspace, uint64_t bytes, object *executor, object *stream) {
    __attribute__((cleanup(leave))) int entered = enter(name, true);
    REQUIRE(is_live(executor, EXECUTOR), NULL_ARGUMENT, "the executor is spent");
    work own = executor->prepared;
    if (!executor->is_repeatable) destroy(executor, EXECUTOR);
    if (entered) return entered;
    REQUIRE(!strcmp(name + strlen("aclnn"), own.name), REFUSED, "the executor is another operator's");
    own.uses[4] = memory_at(workspace, bytes, DEVICE_MEMORY);
    REQUIRE(bytes == own.bytes && (bytes ? !!own.uses[4] : !workspace), NULL_ARGUMENT, "bad workspace");
    own.to = bytes ? own.uses[4]->contents + (workspace - own.uses[4]->address) : NULL;
    return enqueue(stream, &own);
}

/* Defines the second phase, and begins the first. */
#define OPERATOR(own_name, function, ...)                                                           \
    EXPORT int aclnn##own_name(char *workspace, uint64_t bytes, object *executor, object *stream) { \
        return run(__func__, workspace, bytes, executor, stream);                                   \
    }                                                                                               \
    EXPORT int aclnn##own_name##GetWorkspaceSize(__VA_ARGS__, uint64_t *bytes, object **executor) { \
        ENTER(true);                                                                                \
        work own = {.name = #own_name, .perform = function, .alpha = 1};
#define END(...)                                                              \
    return prepare(own, (object *[3]){__VA_ARGS__}, output, bytes, executor); \
    }
#define TAKE(scalar)                                                         \
    REQUIRE(is_live(scalar, SCALAR), NULL_ARGUMENT, "a scalar is not live"); \
    own.scalar = scalar->value;
#define TAKE_SPATIAL(list)                                                                                \
    REQUIRE(is_live(list, INTEGERS) && list->count == self->tensor.rank - 2 && list->count <= 3, REFUSED, \
            "not an entry for each spatial axis");                                                        \
    memcpy(own.list, list->values, sizeof own.list);

// clang-format off
#define UNARY(name) OPERATOR(name, elementwise, object *self, object *output) END(self)
#define BINARY(name)                                                                              \
    OPERATOR(name, elementwise, object *self, object *other, object *output) END(self, other)     \
    OPERATOR(name##s, elementwise, object *self, object *other, object *output) TAKE(other) END(self)
#define SUM(name)                                                                                 \
    OPERATOR(name, elementwise, object *self, object *other, object *alpha, object *output)       \
    TAKE(alpha) END(self, other)                                                                  \
    OPERATOR(name##s, elementwise, object *self, object *other, object *alpha, object *output)    \
    TAKE(other) TAKE(alpha) END(self)

UNARY(Relu) UNARY(Sigmoid) UNARY(Tanh) UNARY(Exp) BINARY(Mul) BINARY(Div) SUM(Add) SUM(Sub)

OPERATOR(ReduceSum, reduce_sum, object *self, object *axes, bool keeps_axes, int type, object *output)
    REQUIRE(is_live(axes, INTEGERS) && is_live(self, TENSOR), NULL_ARGUMENT, "an argument is not live");
    REQUIRE(!keeps_axes && type == 0 && axes->count, REFUSED, "only FLOAT without kept axes is modelled");
    for (int at = 0; at < axes->count; at++) {
        int64_t axis = axes->values[at];
        REQUIRE(axis >= 0 && axis < self->tensor.rank && !(own.summed >> axis & 1), REFUSED, "bad axis");
        own.summed |= 1u << axis;
    }
END(self)

OPERATOR(Matmul, matmul, object *self, object *other, object *output, int8_t precision)
    own.precision = precision;
END(self, other)

OPERATOR(Addmm, matmul, object *self, object *left, object *right, object *beta, object *alpha, object *output,
         int8_t precision)
    TAKE(beta) TAKE(alpha)
    own.precision = precision;
END(left, right, self)

OPERATOR(Convolution, convolution, object *self, object *weight, object *bias, object *strides, object *padding,
         object *dilations, bool is_transposed, object *output_padding, int64_t groups, object *output,
         int8_t precision)
    REQUIRE(is_live(self, TENSOR) && is_live(output_padding, INTEGERS), NULL_ARGUMENT, "an argument is not live");
    REQUIRE(!is_transposed && groups > 0 && groups <= 65535, REFUSED, "bad groups, or transposed, which is not modelled");
    TAKE_SPATIAL(strides) TAKE_SPATIAL(padding) TAKE_SPATIAL(dilations)
    own.groups = groups, own.precision = precision;
END(self, weight, bias)
