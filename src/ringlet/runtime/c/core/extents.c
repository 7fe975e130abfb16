#include "extents.h"

#include "checks.h"
#include "entries.h"
#include "errors.h"

const ringlet_extent *find_extent(const ringlet_entry *entry, int32_t argument, int32_t axis) {
    EACH_EXTENT (entry, extent) {
        if (extent->argument == argument && extent->axis == axis) return extent;
    }
    return NULL;
}

bool has_extents(const ringlet_entry *entry, int32_t argument) {
    EACH_EXTENT (entry, extent) {
        if (extent->argument == argument) return true;
    }
    return false;
}

static int64_t capacity_along(const ringlet_entry *entry, const ringlet_extent *extent) {
    return entry->signature.arguments[extent->argument].shape[extent->axis];
}

int64_t ringlet_least_size(const ringlet_signature *signature, int32_t argument, int32_t axis) {
    bool is_argument = signature && argument >= 0 && argument < signature->argument_count;
    if (!is_argument || axis < 0 || axis >= signature->arguments[argument].rank) return -1;
    const ringlet_extent *extent = find_extent((const ringlet_entry *)signature, argument, axis);
    return extent ? extent->least : signature->arguments[argument].shape[axis];
}

int64_t read_count(const ringlet_entry *entry, const ringlet_extent *extent, const char *memory) {
    int64_t count;
    memcpy(&count, memory + extent->offset, sizeof count);
    return least(greatest(count, 0), capacity_along(entry, extent));
}

void write_count(const ringlet_extent *extent, char *memory, int64_t count) {
    memcpy(memory + extent->offset, &count, sizeof count);
}

void start_sizes(const ringlet_entry *entry, char *memory) {
    EACH_EXTENT (entry, extent) {
        if (is_given(entry, extent->argument)) write_count(extent, memory, extent->least);
    }
}

void note_sizes(const ringlet_entry *entry, int32_t argument, const ringlet_tensor *given, char *memory) {
    EACH_EXTENT (entry, extent) {
        if (extent->argument == argument) write_count(extent, memory, given->shape[extent->axis]);
    }
}

void cut_to_counts(const ringlet_entry *entry, int32_t argument, ringlet_tensor *tensor, const char *memory) {
    EACH_EXTENT (entry, extent) {
        if (extent->argument == argument) tensor->shape[extent->axis] = read_count(entry, extent, memory);
    }
}

ringlet_status check_sized(const ringlet_entry *entry, int32_t argument, const ringlet_tensor *tensor,
                           ringlet_error *error) {
    const ringlet_argument *described = &entry->signature.arguments[argument];
    if (!has_extents(entry, argument)) return check_tensor(described, tensor, error);
    int64_t least_sizes[RINGLET_MAX_RANK];
    memcpy(least_sizes, described->shape, sizeof least_sizes);
    EACH_EXTENT (entry, extent) {
        if (extent->argument == argument) least_sizes[extent->axis] = extent->least;
    }
    return check_tensor_between(described, least_sizes, tensor, error);
}

#define NO_SIZE (-1)

static int64_t size_given(const ringlet_entry *entry, const ringlet_extent *extent, ringlet_tensor *const *arguments,
                          const char *memory, const int64_t *is_set) {
    if (!is_given(entry, extent->argument)) return NO_SIZE;
    if (arguments[extent->argument]) return arguments[extent->argument]->shape[extent->axis];
    return memory && is_set[extent->argument] ? read_count(entry, extent, memory) : NO_SIZE;
}

ringlet_status check_agreement(const ringlet_entry *entry, ringlet_tensor *const *arguments, const char *memory,
                               const int64_t *is_set, ringlet_error *error) {
    const ringlet_argument *described = entry->signature.arguments;
    EACH_EXTENT (entry, extent) {
        int64_t size = size_given(entry, extent, arguments, memory, is_set);
        for (const ringlet_extent *other = entry->extents; size != NO_SIZE && other < extent; other++) {
            if (other->offset != extent->offset) continue;
            int64_t other_size = size_given(entry, other, arguments, memory, is_set);
            if (other_size == NO_SIZE || other_size == size) continue;
            return fail(error, RINGLET_BAD_ARGUMENT,
                        "axis %d of '%s' and axis %d of '%s' are both '%s', so they must have one size, not %lld and "
                        "%lld",
                        (int)other->axis, described[other->argument].name, (int)extent->axis,
                        described[extent->argument].name, extent->name, (long long)other_size, (long long)size);
        }
    }
    return RINGLET_OK;
}

void presume_conditions(const ringlet_entry *entry, char *memory) {
    for (int64_t number = 0; number < entry->condition_count; number++) memory[entry->conditions[number].offset] = 1;
}
