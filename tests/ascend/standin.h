/* A strict stand-in for AscendCL. It computes on the host, and counts every breach of the documented rules. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

enum { BAD_PARAMETER = 100000, NO_CONTEXT = 107002, FOREIGN_STREAM = 107003, NULL_ARGUMENT = 161001, REFUSED = 161002 };
typedef enum { CONTEXT, STREAM, DEVICE_MEMORY, PINNED_MEMORY, TENSOR, SCALAR, INTEGERS, EXECUTOR } kind;
/* For Convolution on A2, CANN's source accepts float32 where its manual does not, so both readings are played. */
typedef enum { CARD_950, CARD_A2, CARD_A2_BY_THE_MANUAL, CARD_310B, CARD_310P, CARD_910 } generation;

typedef struct {
    int rank, format;
    int64_t shape[8], strides[8];
    float *data; /* where the first element really is */
    const struct object *memory;
} tensor;

/* Something that a stream does when it is synchronised, and no sooner. */
typedef struct work {
    struct work *next;
    const char *name;
    void (*perform)(const struct work *);
    const struct object *uses[5];
    tensor inputs[3], output;
    float other, alpha, beta;
    int64_t groups, strides[3], padding[3], dilations[3];
    unsigned summed; /* a bit for each axis */
    int8_t precision;
    char *to, *from; /* of a copy; `to` is also an operator's workspace */
    size_t bytes;
} work;

/* A handle is the address of one of these. */
typedef struct object {
    struct object *next, *context;
    kind kind;
    char *address, *contents; /* of memory */
    size_t bytes;
    work *pending, prepared;
    tensor tensor;
    float value;
    int64_t values[8];
    int count;
    bool is_repeatable;
} object;

extern generation card;

/* Takes the lock until the function returns, counts the call, and fails it if the test has asked for that. */
#define ENTER_AS(name, needs_context, failure)                                \
    __attribute__((cleanup(leave))) int entered = enter(name, needs_context); \
    if (entered) return failure
#define ENTER(needs_context) ENTER_AS(__func__, needs_context, entered)
#define REQUIRE(condition, status, rule) \
    if (!(condition)) return breach(status, rule)

int enter(const char *name, bool needs_context);
void leave(int *entered);
int breach(int status, const char *rule);
int refuse(int status, const char *reason);
object *create(kind kind);
bool is_live(const object *handle, kind kind);
int destroy(object *handle, kind kind);
object *memory_at(const void *address, size_t bytes, kind kind);
int enqueue(object *stream, const work *work);

void elementwise(const work *work), reduce_sum(const work *work);
void matmul(const work *work), convolution(const work *work);
