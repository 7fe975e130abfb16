/* Seeded fuzzing of the interpreter, the image loader and the host API, to be built with sanitizers.
 * Usage: sparsr_fuzz machine|images|threads ROUNDS. It prints how often each outcome occurred. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "image.h"
#include "machine.h"

static _Thread_local uint64_t seed = 1;

static uint32_t draw(void) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(seed >> 32);
}

static uint32_t below(uint32_t limit) { return draw() % limit; }

/* Mostly on either side of an edge of [0, size). */
static uint32_t near_edges(uint32_t size) {
    return below(8) ? (below(2) ? size : 0) + below(16) - 8 : below(2) ? below(size) : draw();
}

/* Mostly legal, with near jumps and small offsets, so that programs last. */
static uint32_t draw_instruction(void) {
    static const uint8_t opcodes[] = {0x03, 0x0B, 0x0B, 0x0B, 0x0F, 0x13, 0x17, 0x23, 0x33, 0x37, 0x63, 0x67, 0x6F};
    if (!below(200)) return below(4) ? draw() : 0x00000073;
    if (!below(100)) return 0x00008067;
    for (;;) {
        uint32_t word = (draw() & ~0x7Fu) | opcodes[below(sizeof opcodes)];
        if (below(4)) word &= 0x01FFFFFF;
        if ((word & 0x7F) == 0x6F && below(8)) word &= 0x01C00FFF;
        if (decode(word).operation != ILLEGAL) return word;
    }
}

/* Two machines, which differ in their vector instructions and in how their work is sliced, must agree. */
static void fuzz_machine(long rounds) {
    machine *first = aligned_alloc(64, sizeof *first), *second = aligned_alloc(64, sizeof *second);
    long outcomes[SPARSR_STATUS_FAULT_RUNAWAY + 1] = {0};
    machine_reset(first, fastest_wide_unit(), false);
    machine_reset(second, &portable_wide_unit, false);
    for (long round = 0; round < rounds; round++) {
        uint32_t code[48], count = 1 + below(48), address = below(2) ? 0 : SPARSR_IMEM_WORDS - count;
        uint32_t row = below(SPARSR_WMEM_SLOT_COUNT), limit = 1 + below(100);
        for (uint32_t index = 0; index < count; index++) code[index] = draw_instruction();
        for (size_t index = 0; index < SPARSR_WIDE_BYTES / 8; index++)
            first->rows[row].words[index] = second->rows[row].words[index] = (uint64_t)draw() << 32 | draw();
        first->refuses_dense_stores = second->refuses_dense_stores = !below(4);
        machine_load(first, code, address, count), machine_load(second, code, address, count);
        machine_start(first, address, limit), machine_start(second, address, limit);
        for (int index = 3; index < 32; index++) {
            uint32_t choices[] = {SPARSR_DMEM_ORIGIN + (near_edges(sizeof first->data) & ~(below(2) * 3)),
                                  near_edges(SPARSR_WMEM_SLOT_COUNT), near_edges(4 * SPARSR_IMEM_WORDS)};
            first->registers[index] = second->registers[index] = choices[below(3)];
        }
        assert(machine_run(first, limit));
        while (!machine_run(second, 1 + below(7))) continue;
        assert(!first->registers[0] && !memcmp(first->registers, second->registers, sizeof first->registers));
        assert(!memcmp(&first->state, &second->state, sizeof first->state));
        if (round % 64 == 0) assert(!memcmp(first, second, offsetof(machine, code)));
        outcomes[first->state.fault]++;
    }
    for (size_t fault = 0; fault < sizeof outcomes / sizeof *outcomes; fault++) printf("%ld\n", outcomes[fault]);
    free(first), free(second);
}

static uint32_t crc32(const uint8_t *bytes, size_t size) {
    uint32_t sum = ~0u;
    while (size--) {
        sum ^= *bytes++;
        for (int bit = 0; bit < 8; bit++) sum = sum >> 1 ^ (0xEDB88320u & -(sum & 1));
    }
    return ~sum;
}

/* Damages a good image, usually mending its checksum so that the other checks are reached. */
static void fuzz_images(long rounds) {
    long refused = 0;
    char error[256];
    ringlet_sparsr_capture_errors(error, sizeof error);
    sparsr_kernel_init();
    for (long round = 0; round < rounds; round++) {
        uint32_t words[64] = {0x5850537F, 0, 1, below(2), 1 + below(20), near_edges(SPARSR_DMEM_WORDS), below(20)};
        size_t size = 4 * (7 + words[4] + words[6]);
        for (size_t index = 7; index < 64; index++) words[index] = draw_instruction();
        for (uint32_t changes = below(3); changes; changes--) words[below(8)] = near_edges(32);
        if (!below(8)) words[6] = (uint32_t)(size / 4 - 7) - words[4]; /* a sum that may wrap to the right size */
        if (!below(4)) size = below(sizeof words);
        if (size > 8 && below(8)) words[1] = crc32((uint8_t *)(words + 2), size - 8);
        uint32_t *exact = memcpy(malloc(size), words, size);
        image parsed;
        if (!image_parse(exact, size, &parsed))
            assert((uint64_t)parsed.code_words + parsed.data_words + (size_t)(parsed.code - exact) == size / 4);
        free(exact);
        FILE *file = fopen("fuzz.spex", round ? "r+b" : "wb");
        assert(file && fwrite(words, 1, size, file) == size && !fflush(file) && !ftruncate(fileno(file), (off_t)size));
        fclose(file);
        *error = 0;
        sparsr_load_batch_from_bin("fuzz.spex", below(2) ? 0 : near_edges(SPARSR_IMEM_WORDS));
        refused += *error != 0;
    }
    printf("%ld\n%ld\n", refused, rounds - refused);
}

/* Calls the API at random, with buffers of the exact size, while long batches run. */
static void *call_at_random(void *rounds) {
    static _Atomic uint64_t next_seed = 1;
    seed = next_seed++;
    static _Thread_local char error[64];
    ringlet_sparsr_capture_errors(error, sizeof error);
    /* Adds to word 0 of DMEM and copies row 0 to row 1, for ever. */
    const uint32_t busy[] = {0x800002B7, 0x0002A303, 0x00130313, 0x0062A023, 0x0000408B, 0x0010608B, 0xFEDFF06F};
    uintptr_t seen_running = 0;
    for (long round = 0; round < *(long *)rounds; round++) {
        uint32_t count = below(200), *words = calloc(count + !count, 4), row = near_edges(SPARSR_WMEM_SLOT_COUNT);
        uint32_t address = near_edges(SPARSR_DMEM_WORDS);
        uint8_t vector[SPARSR_WIDE_BYTES] = {0};
        for (uint32_t left = below(100); left; left--) vector[below(sizeof vector)] = (uint8_t)draw();
        switch (below(11)) {
        case 0: sparsr_write_data_wmem(vector, row); break;
        case 1: sparsr_write_data_wmem_raw(vector, row); break;
        case 2: assert(!sparsr_read_data_wmem(row) == (row >= SPARSR_WMEM_SLOT_COUNT)); break;
        case 3: sparsr_write_data_dmem(words, address, count); break;
        case 4: assert(sparsr_read_data_dmem(address, count) || (uint64_t)address + count >= SPARSR_DMEM_WORDS); break;
        case 5: sparsr_load_batch(words, address, count); break;
        case 6: sparsr_execute_batch(address); break;
        case 7: sparsr_load_batch(busy, 0, sizeof busy / 4), sparsr_execute_batch(0); break;
        case 8: if (!below(4)) sparsr_kernel_init(); break;
        default: seen_running += !sparsr_read_status();
        }
        free(words);
    }
    return (void *)seen_running;
}

static void fuzz_threads(long rounds) {
    pthread_t other;
    void *counts[2];
    sparsr_kernel_init();
    assert(!pthread_create(&other, NULL, call_at_random, &rounds));
    counts[0] = call_at_random(&rounds);
    pthread_join(other, &counts[1]);
    sparsr_kernel_init();
    long decoded = 0;
    for (long round = 0; round < rounds; round++) {
        uint8_t records[SPARSR_LIL_BYTES] = {0};
        for (uint32_t left = below(30); left; left--) records[below(sizeof records)] = (uint8_t)draw();
        uint8_t *vector = sparsr_lil_decomp_32b(records, 0);
        if (vector) decoded += sparsr_lil_comp_32b(vector, 0) != NULL;
    }
    printf("%zu\n%ld\n", (size_t)counts[0] + (size_t)counts[1], decoded);
}

int main(int count, char **arguments) {
    assert(count == 3);
    long rounds = atol(arguments[2]);
    if (!strcmp(arguments[1], "machine")) fuzz_machine(rounds);
    else if (!strcmp(arguments[1], "images")) fuzz_images(rounds);
    else fuzz_threads(rounds);
    return 0;
}
