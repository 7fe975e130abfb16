/* Streams a WAV file through a Ringlet program, and prints each output frame as a line: its name, then its values.
 *
 *     ringlet sdk -o sdk
 *     cc stream_wav.c -Isdk/include -Lsdk/lib -lringlet -Wl,-rpath,'$ORIGIN/sdk/lib' -o stream_wav
 *     ./stream_wav model.ringlet speech.wav
 *     ./stream_wav denoiser.ringlet noisy.wav clean.wav
 *
 * The program takes one float32 input of mono samples, at the file's rate, and gives float32 outputs. The file holds
 * integers of 8 to 32 bits or float32; its channels are mixed down. Given a second WAV file, the program's only output
 * goes there as mono float32 samples instead. That file is replaced only once it is complete.
 */
#include <errno.h>
#include <ringlet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_FRAMES = 4096, MOST_ARGUMENTS = 64, HEADER_BYTES = 44 };
enum { FORMAT_INTEGER = 1, FORMAT_FLOAT = 3, FORMAT_EXTENSIBLE = 0xfffe };
#define MOST_DATA_BYTES (UINT32_MAX - HEADER_BYTES)

typedef struct {
    FILE *file;
    uint32_t format, channels, rate, sample_bytes;
    uint64_t bytes_left;
} wav;

static char unfinished[FILENAME_MAX]; /* the file that is being written, if there is one */

static void stop(const char *subject, const char *problem) {
    if (*unfinished) remove(unfinished);
    fprintf(stderr, "%s: %s\n", subject, problem);
    exit(EXIT_FAILURE);
}

static uint32_t little_endian(const unsigned char *bytes, uint32_t count) {
    uint32_t value = 0;
    while (count--) value = value << 8 | bytes[count];
    return value;
}

/* Reads rather than seeks, so that the file may be a pipe. */
static void skip(FILE *file, uint64_t count) {
    while (count && getc(file) != EOF) count--;
}

/* Gives the number of bytes that it read. */
static size_t read_format(wav *audio, uint32_t size) {
    unsigned char fields[40] = {0};
    size_t count = fread(fields, 1, size < sizeof fields ? size : sizeof fields, audio->file);
    audio->format = little_endian(fields, 2);
    if (audio->format == FORMAT_EXTENSIBLE) audio->format = little_endian(fields + 24, 2);
    audio->channels = little_endian(fields + 2, 2);
    audio->rate = little_endian(fields + 4, 4);
    audio->sample_bytes = (little_endian(fields + 14, 2) + 7) / 8;
    return count;
}

/* Walks the chunks up to the samples. Any others may come first, and one of odd size is followed by a padding byte. */
static wav open_wav(const char *path) {
    wav audio = {.file = fopen(path, "rb")};
    unsigned char header[12];
    if (!audio.file) stop(path, strerror(errno));
    if (fread(header, 1, 12, audio.file) != 12 || memcmp(header, "RIFF", 4) || memcmp(header + 8, "WAVE", 4))
        stop(path, "this is not a WAV file; convert it to one");
    for (;;) {
        if (fread(header, 1, 8, audio.file) != 8) stop(path, "the file ends before its samples; copy it again");
        uint32_t size = little_endian(header + 4, 4);
        /* A recorder that cannot go back to its header leaves the size at one of its extremes. */
        audio.bytes_left = size == 0 || size == UINT32_MAX ? UINT64_MAX : size;
        if (!memcmp(header, "data", 4)) break;
        size_t count = memcmp(header, "fmt ", 4) ? 0 : read_format(&audio, size);
        skip(audio.file, (uint64_t)size + size % 2 - count);
    }
    int is_integer = audio.format == FORMAT_INTEGER && audio.sample_bytes >= 1 && audio.sample_bytes <= 4;
    if (!audio.channels || !(is_integer || (audio.format == FORMAT_FLOAT && audio.sample_bytes == 4)))
        stop(path, "the samples are neither integers nor float32; convert the file to 16 bits");
    return audio;
}

static float decode(const wav *audio, const unsigned char *bytes) {
    uint32_t bits = little_endian(bytes, audio->sample_bytes) << (32 - 8 * audio->sample_bytes);
    float value;
    memcpy(&value, &bits, sizeof value);
    if (audio->format == FORMAT_FLOAT) return value;
    if (audio->sample_bytes > 1) bits ^= 0x80000000u; /* now unsigned, as 8-bit samples are already */
    return (float)(bits / 2147483648.0 - 1);
}

/* Gives the number of frames, which is 0 at the end. */
static int read_block(wav *audio, float *samples) {
    for (int frame = 0; frame < BLOCK_FRAMES; frame++) {
        float sum = 0;
        for (uint32_t channel = 0; channel < audio->channels; channel++) {
            unsigned char bytes[4];
            if (audio->bytes_left < audio->sample_bytes || !fread(bytes, audio->sample_bytes, 1, audio->file))
                return frame;
            audio->bytes_left -= audio->sample_bytes;
            sum += decode(audio, bytes);
        }
        samples[frame] = sum / (float)audio->channels;
    }
    return BLOCK_FRAMES;
}

static void put(FILE *file, uint32_t value, int count) {
    for (int index = 0; index < count; index++) putc((int)(value >> 8 * index & 0xff), file);
}

static void write_header(const wav *sink, uint32_t data_bytes) {
    fputs("RIFF", sink->file);
    put(sink->file, HEADER_BYTES - 8 + data_bytes, 4);
    fputs("WAVEfmt ", sink->file);
    put(sink->file, 16, 4);
    put(sink->file, FORMAT_FLOAT, 2);
    put(sink->file, 1, 2);
    put(sink->file, sink->rate, 4);
    put(sink->file, sink->rate * sizeof(float), 4);
    put(sink->file, sizeof(float), 2);
    put(sink->file, 32, 2);
    fputs("data", sink->file);
    put(sink->file, data_bytes, 4);
}

static int is_mono(const ringlet_argument *argument) {
    ringlet_tensor frame = ringlet_dense(argument, NULL, 1);
    return argument->time_axis >= 0 && ringlet_dense_bytes(&frame) == sizeof(float);
}

/* The output's rate follows from how many samples a step takes and gives. */
static wav create_wav(const char *path, const ringlet_signature *signature, uint32_t input_rate) {
    const ringlet_argument *input = &signature->arguments[0], *output = NULL;
    int outputs = 0;
    for (int index = 1; index < signature->argument_count; index++)
        if (signature->arguments[index].role == RINGLET_OUTPUT) output = &signature->arguments[index], outputs++;
    if (outputs != 1 || !is_mono(output)) stop(path, "this needs one output of mono samples; leave it out to print");
    int64_t scaled_rate = input_rate * output->shape[output->time_axis], hop = input->shape[input->time_axis];
    if (scaled_rate % hop) stop(path, "the output's rate is not a whole number; leave it out to print");

    char name[sizeof unfinished];
    if (snprintf(name, sizeof name, "%s.part", path) >= (int)sizeof name) stop(path, "the name is too long");
    wav sink = {.file = fopen(name, "wbx"), .rate = (uint32_t)(scaled_rate / hop), .bytes_left = MOST_DATA_BYTES};
    if (!sink.file) stop(name, strerror(errno));
    strcpy(unfinished, name);
    write_header(&sink, 0);
    return sink;
}

static void write_samples(wav *sink, const ringlet_tensor *output) {
    size_t size = ringlet_dense_bytes(output);
    if (size > sink->bytes_left) stop(unfinished, "a WAV file holds at most 4 GiB; split the input");
    sink->bytes_left -= size;
    for (size_t offset = 0; offset < size; offset += sizeof(float)) {
        uint32_t bits;
        memcpy(&bits, (const char *)output->data + offset, sizeof bits);
        put(sink->file, bits, 4);
    }
}

static void finish_wav(const wav *sink, const char *path) {
    if (fseek(sink->file, 0, SEEK_SET)) stop(path, strerror(errno));
    write_header(sink, (uint32_t)(MOST_DATA_BYTES - sink->bytes_left));
    if (ferror(sink->file) || fclose(sink->file) || rename(unfinished, path)) stop(path, strerror(errno));
    *unfinished = 0;
}

static void check_signature(const char *path, const ringlet_signature *signature) {
    if (signature->argument_count > MOST_ARGUMENTS) stop(path, "too many arguments; raise MOST_ARGUMENTS");
    for (int index = 0; index < signature->argument_count; index++) {
        const ringlet_argument *argument = &signature->arguments[index];
        int is_audio = index == 0 && argument->role == RINGLET_INPUT && is_mono(argument);
        if (argument->role == RINGLET_STATE) continue;
        if (argument->type != RINGLET_FLOAT32 || (argument->role != RINGLET_OUTPUT && !is_audio))
            stop(argument->name, "this example takes one input of mono samples, and gives outputs, all in float32");
    }
}

static void print_frames(const ringlet_argument *argument, const ringlet_tensor *output) {
    int axis = argument->time_axis;
    size_t count = ringlet_dense_bytes(output) / sizeof(float);
    size_t frames = axis < 0 ? 1 : (size_t)output->shape[axis];
    size_t run = axis < 0 ? count : (size_t)output->strides[axis] / sizeof(float);
    for (size_t frame = 0; frame < frames; frame++) {
        fputs(argument->name, stdout);
        for (size_t start = frame * run; start < count; start += frames * run)
            for (size_t index = start; index < start + run; index++) printf(" %.9g", ((float *)output->data)[index]);
        putchar('\n');
    }
}

/* Pushes the samples, or flushes if there are none, and writes what comes out to the sink, or prints it. */
static void advance(ringlet_context *stream, const ringlet_signature *signature, float *samples, int frames,
                    wav *sink) {
    ringlet_tensor tensors[MOST_ARGUMENTS], *arguments[MOST_ARGUMENTS] = {&tensors[0]};
    ringlet_error error;
    tensors[0] = ringlet_dense(&signature->arguments[0], samples, frames);
    for (int index = 1; index < signature->argument_count; index++) {
        const ringlet_argument *argument = &signature->arguments[index];
        tensors[index] = ringlet_dense(argument, NULL, 0);
        if (argument->role == RINGLET_OUTPUT && (argument->time_axis >= 0 || !frames))
            arguments[index] = &tensors[index];
    }
    if ((frames ? ringlet_measure_push : ringlet_measure_flush)(stream, arguments, &error))
        stop("the stream", error.message);
    /* A real-time host would allocate once, for its largest block. */
    for (int index = 1; index < signature->argument_count; index++)
        if (arguments[index] && !(tensors[index].data = malloc(ringlet_dense_bytes(&tensors[index]) + 1)))
            stop("the outputs", strerror(errno));
    if ((frames ? ringlet_push : ringlet_flush)(stream, arguments, &error)) stop("the stream", error.message);
    for (int index = 1; index < signature->argument_count; index++) {
        if (arguments[index] && sink->file) write_samples(sink, &tensors[index]);
        if (arguments[index] && !sink->file) print_frames(&signature->arguments[index], &tensors[index]);
        free(tensors[index].data);
    }
}

int main(int count, char **words) {
    if (count != 3 && count != 4) {
        fputs("usage: stream_wav PROGRAM WAV [OUTPUT_WAV]\n", stderr);
        return 2;
    }
    ringlet_error error;
    ringlet_program *program = ringlet_open(words[1], &error);
    ringlet_context *stream = program ? ringlet_streaming_context(program, NULL, NULL, 0, &error) : NULL;
    if (!stream) stop("the program", error.message);
    const ringlet_signature *signature = ringlet_describe(program, NULL, RINGLET_STREAMING, NULL);
    check_signature(words[1], signature);

    wav audio = open_wav(words[2]);
    fprintf(stderr, "%s: %lu Hz, which must be the model's rate\n", words[2], (unsigned long)audio.rate);
    wav sink = count == 4 ? create_wav(words[3], signature, audio.rate) : (wav){0};
    float samples[BLOCK_FRAMES];
    int frames;
    do {
        frames = read_block(&audio, samples);
        if (ferror(audio.file)) stop(words[2], strerror(errno));
        advance(stream, signature, samples, frames, &sink);
    } while (frames);
    if (sink.file) finish_wav(&sink, words[3]);

    fclose(audio.file);
    ringlet_destroy(stream);
    ringlet_close(program);
    if (fflush(stdout) || ferror(stdout)) stop("the output", strerror(errno));
    return EXIT_SUCCESS;
}
