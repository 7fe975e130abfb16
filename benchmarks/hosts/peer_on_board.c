/* Counts the ticks of one call of emx-onnx-cgen's code, on the inputs in the file "commands".
 * peer_call.h has the sizes of the arguments, the inputs first, and the macro CALL. */
#include "board.h"
#include "peer_call.h"

float expf(float x);

/* The toolchain's bare library lacks it. This is cheaper than a C library's own. */
float tanhf(float x) { return 1 - 2 / (expf(2 * x) + 1); }

static float memory[32 << 10];

int main(void) {
    enum { COUNT = sizeof SIZES / sizeof *SIZES };
    void *arguments[COUNT];
    int commands = board_open("commands", 0), answers = board_open("answers", 1);
    float *next = memory;
    for (int index = 0; index < COUNT; next += SIZES[index++]) {
        arguments[index] = next;
        if (index < INPUT_COUNT) board_read(commands, next, SIZES[index] * sizeof *next);
    }
    board_ticks();
    CALL(arguments);
    uint32_t ticks = board_ticks();
    board_write(answers, &ticks, sizeof ticks);
    board_write(answers, arguments[INPUT_COUNT], SIZES[INPUT_COUNT] * sizeof *next);
    return 0;
}
