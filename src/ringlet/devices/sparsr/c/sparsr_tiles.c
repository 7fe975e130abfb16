/* Moves a nest through WMEM, as many tiles at a time as its rows hold. */
#include <string.h>

#include "sparsr_link.h"

typedef struct {
    sparsr_link *link;
    const sparsr_plan *plan;
    const ringlet_launch *launch;
    ringlet_error *error;
    int64_t width, tiles, most; /* the elements of a row, the tiles of a group, and those of a full batch */
} job;

static int64_t smaller(int64_t first, int64_t second) { return first < second ? first : second; }

/* Between a row and the elements of a tile, of which the last may be short. */
static void copy_tile(const job *job, const sparsr_operand *operand, int64_t group, int64_t tile, uint8_t *row,
                      bool is_result) {
    int64_t position = tile * job->width, end = smaller(position + job->width, job->plan->positions);
    while (position < end) {
        int64_t count = smaller(operand->run - position % operand->run, end - position);
        size_t bytes = (size_t)(count * job->plan->element_bytes);
        void *elements = operand->address(job->launch, group, position);
        memcpy(is_result ? elements : row, is_result ? row : elements, bytes);
        row += bytes;
        position += count;
    }
}

static void stage(const job *job, int64_t group, int64_t tile, uint32_t place_in_batch) {
    uint32_t count = job->plan->operand_count;
    for (uint32_t operand = 0; operand < count; operand++) {
        uint8_t row[SPARSR_WIDE_BYTES] = {0};
        copy_tile(job, &job->plan->operands[operand], group, tile, row, false);
        job->link->sparsr_write_data_wmem_raw(row, place_in_batch * count + operand);
    }
}

static uint8_t *read_row(const job *job, uint32_t number) {
    uint8_t *row = job->link->sparsr_read_data_wmem(number);
    if (!row) sparsr_link_fail(job->link, "a row cannot be read", job->error);
    return row;
}

/* Tiles are numbered through all the groups of a count. */
static bool run_tiles(const job *job, int64_t first, sparsr_batch *batch) {
    for (uint32_t each = 0; each < batch->tiles; each++)
        stage(job, (first + each) / job->tiles, (first + each) % job->tiles, each);
    return sparsr_link_run(job->link, batch, job->plan->store_count ? batch->tiles : 0, job->error);
}

static bool run_map(const job *job) {
    for (int64_t first = 0; first < job->tiles; first += job->most) {
        sparsr_batch batch = {.tiles = (uint32_t)smaller(job->most, job->tiles - first)};
        if (!run_tiles(job, first, &batch)) return false;
        for (uint32_t each = 0; each < batch.tiles; each++) {
            uint8_t *row = read_row(job, each * job->plan->operand_count);
            if (!row) return false;
            copy_tile(job, &job->plan->result, 0, first + each, row, true);
        }
    }
    return true;
}

static bool store_tallies(const job *job, int64_t tile) {
    const sparsr_plan *plan = job->plan;
    uint32_t tallies[8 * SPARSR_WIDE_BYTES] = {0};
    for (uint32_t plane = 0; plane < plan->planes; plane++) {
        const uint8_t *row = read_row(job, plane);
        if (!row) return false;
        for (uint32_t bit = 0; bit < 8 * SPARSR_WIDE_BYTES; bit++)
            tallies[bit] |= (row[bit / 8] >> bit % 8 & 1u) << plane;
    }
    int64_t first = tile * job->width;
    for (int64_t element = 0; element < smaller(job->width, plan->positions - first); element++)
        for (uint32_t place = 0; place < plan->places; place++)
            plan->store_count(job->launch, (first + element) * plan->places + place,
                              tallies[8 * element * plan->element_bytes + place]);
    return true;
}

static bool run_tally(const job *job) {
    int64_t members = job->plan->groups;
    for (int64_t tile = 0; tile < job->tiles; tile++) {
        for (int64_t first = 0; first < members; first += job->most) {
            sparsr_batch batch = {.tiles = (uint32_t)smaller(job->most, members - first),
                                  .starts_tally = !first,
                                  .ends_tally = first + job->most >= members};
            for (uint32_t each = 0; each < batch.tiles; each++) stage(job, first + each, tile, each);
            if (!sparsr_link_run(job->link, &batch, 0, job->error)) return false;
        }
        if (!store_tallies(job, tile)) return false;
    }
    return true;
}

static bool run_count(const job *job) {
    const sparsr_plan *plan = job->plan;
    int64_t all = plan->groups * job->tiles, total = 0;
    int64_t padding = plan->pads_with_ones * (job->tiles * job->width - plan->positions) * plan->element_bytes * 8;
    for (int64_t first = 0; first < all; first += job->most) {
        sparsr_batch batch = {.tiles = (uint32_t)smaller(job->most, all - first)};
        if (!run_tiles(job, first, &batch)) return false;
        for (uint32_t each = 0; each < batch.tiles; each++) {
            total += batch.counts[each];
            if ((first + each + 1) % job->tiles) continue;
            plan->store_count(job->launch, (first + each) / job->tiles, total - padding);
            total = 0;
        }
    }
    return true;
}

bool sparsr_run_task(sparsr_link *link, const ringlet_launch *launch, ringlet_error *error) {
    for (int64_t number = 0; number < link->code->plan_count; number++) {
        const sparsr_plan *plan = &link->code->plans[number];
        if (plan->task != launch->task) continue;
        int64_t width = SPARSR_WIDE_BYTES / plan->element_bytes;
        job job = {link,
                   plan,
                   launch,
                   error,
                   width,
                   (plan->positions + width - 1) / width,
                   SPARSR_WMEM_SLOT_COUNT / plan->operand_count};
        link->sparsr_load_batch((const uint32_t *)((char *)launch->weights + plan->code_offset), 0, plan->code_words);
        if (!(plan->planes ? run_tally(&job) : plan->store_count ? run_count(&job) : run_map(&job))) return false;
    }
    return true;
}
