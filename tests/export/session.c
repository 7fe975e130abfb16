/* Runs the commands in the file "commands" on an export named `model`, and writes the file "answers".
 * calls.h, which the test writes, spreads the tables here over the export's parameters. */
#include "board.h"
#include "model.h"

enum { BUFFER_BYTES = 96 << 10, MOST_ARGUMENTS = 24, RANK = 4 };

static void *in[MOST_ARGUMENTS], *out[MOST_ARGUMENTS];
static size_t in_frames[MOST_ARGUMENTS], out_frames[MOST_ARGUMENTS];
static size_t in_shapes[MOST_ARGUMENTS][RANK], out_shapes[MOST_ARGUMENTS][RANK];

#include "calls.h"

static uint64_t given[BUFFER_BYTES / 8], results[OUTPUT_COUNT][BUFFER_BYTES / 8];
static int commands, answers;

static uint32_t read_number(void) {
    uint32_t number = 0;
    board_read(commands, &number, sizeof number);
    return number;
}

static void write_number(uint32_t number) { board_write(answers, &number, sizeof number); }

static void read_inputs(void) {
    uint64_t *next = given;
    for (int input = 0; input < INPUT_COUNT; input++) {
        in_frames[input] = read_number();
        for (int axis = 0; axis < RANK; axis++) in_shapes[input][axis] = read_number();
        size_t bytes = read_number();
        in[input] = bytes ? next : NULL;
        board_read(commands, next, bytes);
        next += (bytes + 7) / 8;
    }
}

static void make_room(size_t steps) {
    for (int output = 0; output < OUTPUT_COUNT; output++) out_frames[output] = steps * OUTPUT_FRAMES[output];
}

#if STREAMS
static model_stream streams[2];
static unsigned char saved[MODEL_SAVED_BYTES];

static int hand_over(model_stream *from, model_stream *to) {
    size_t size = sizeof saved;
    int status = model_save(from, saved, &size);
    if (!status) status = model_reset(from);
    if (!status) status = model_reset(to);
    return status ? status : model_restore(to, saved, size);
}

static int perform(uint32_t command) {
    static int current;
    model_stream *stream = &streams[current];
    make_room(command == 'p' ? MODEL_PUSH_STEPS(in_frames[0]) : command == 'f' ? MODEL_FLUSH_STEPS : 0);
    if (command == 'r') return model_reset(stream);
    if (command == 'h') return hand_over(stream, &streams[current = !current]);
    if (command == 'p') return PUSH(stream);
    if (command == 'f') return FLUSH(stream);
    int steps = STEP(stream);
    make_room(steps > 0 ? (size_t)steps : 0);
    return steps > MODEL_MAX_STEPS ? -1 : steps;
}
#else
static int perform(uint32_t command) {
    static model_memory memory;
    make_room(command == 'c');
    return RUN(&memory);
}
#endif

int main(void) {
    commands = board_open("commands", 0);
    answers = board_open("answers", 1);
    for (int output = 0; output < OUTPUT_COUNT; output++) out[output] = results[output];
    for (uint32_t command; (command = read_number());) {
        read_inputs();
        board_ticks();
        int status = perform(command);
        write_number(board_ticks());
        write_number((uint32_t)status);
        for (int output = 0; output < OUTPUT_COUNT; output++) {
            size_t frames = OUTPUT_FRAMES[output] ? out_frames[output] : command == 'f' || command == 'c';
            write_number((uint32_t)out_frames[output]);
            for (int axis = 0; axis < RANK; axis++) write_number((uint32_t)out_shapes[output][axis]);
            write_number((uint32_t)(frames * FRAME_BYTES[output]));
            board_write(answers, out[output], frames * FRAME_BYTES[output]);
        }
    }
    write_number((uint32_t)board_stack_bytes());
    return 0;
}
