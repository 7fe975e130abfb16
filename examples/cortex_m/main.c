/* Finds the speech in examples/speech.wav on a Cortex-M, with Silero VAD exported under the name `vad`.
 * docs/microcontrollers.md has the commands. On a real board, the samples would come from a microphone's DMA. */
#include "board.h"
#include "vad.h"

enum { WAV_HEADER_BYTES = 44, HOP_MILLISECONDS = 1000 * VAD_HOP / VAD_RATE };

static vad_stream stream;
static int16_t recorded[VAD_HOP];
static float samples[VAD_HOP];

static int fail(const char *message) {
    board_print(message);
    board_print("\n");
    return 1;
}

int main(void) {
    int file = board_open("examples/speech.wav", 0);
    if (file < 0) return fail("cannot open examples/speech.wav; start QEMU in the folder above `examples`");
    board_read(file, recorded, WAV_HEADER_BYTES);
    if (vad_reset(&stream) < 0) return fail(vad_error(&stream));

    int is_speech = 0;
    for (uint32_t hops = 0; board_read(file, recorded, sizeof recorded) == sizeof recorded; hops++) {
        for (int index = 0; index < VAD_HOP; index++) samples[index] = recorded[index] / 32768.0f;
        float probability;
        if (vad_step(&stream, samples, &probability) < 0) return fail(vad_error(&stream));
        if (is_speech == (probability > (is_speech ? 0.35f : 0.5f))) continue;
        is_speech = !is_speech;
        board_print(is_speech ? "speech from " : "silence from ");
        board_print_number(hops * HOP_MILLISECONDS);
        board_print(" ms\n");
    }
    return 0;
}
