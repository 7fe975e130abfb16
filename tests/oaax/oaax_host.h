/* What the hosts in this folder share. Each takes the path of a runtime library first, and loads it as hosts do. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "oaax_original.h"
#include "oaax_sync.h"
#include "oaax_v1.h"
#include "oaax_v2.h"

static void *library;

#define CHECK(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
#define CALL(name, ...) ((__typeof__(&name))symbol(#name))(__VA_ARGS__)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define MEGABYTE (1 << 20)

static inline const char *last_message(void) {
    void *getter = library ? dlsym(library, "runtime_error_message") : NULL;
    if (library && !getter) getter = dlsym(library, "runtime_get_error");
    const char *message = getter ? ((const char *(*)(void))getter)() : NULL;
    return message ? message : "";
}

static inline void give_up(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: %s (%s)\n", file, line, condition, last_message());
    _exit(1);
}

static inline bool says(const char *words) { return strstr(last_message(), words) != NULL; }

static inline void open_library(const char *path) { CHECK((library = dlopen(path, RTLD_NOW | RTLD_LOCAL))); }

static inline void *symbol(const char *name) {
    void *found = dlsym(library, name);
    if (!found) give_up(name, 0, "is not exported");
    return found;
}

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline void *copy_of(const void *data, size_t size) { return memcpy(malloc(size ? size : 1), data, size); }

/* Resident bytes, or else those in use: the sanitizer keeps freed memory, and qemu grows with each thread. */
static inline long memory_in_use(void) {
#ifdef __SANITIZE_ADDRESS__
    size_t __sanitizer_get_current_allocated_bytes(void);
    return (long)__sanitizer_get_current_allocated_bytes();
#elif defined(EMULATED)
#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* glibc 2.17 has no mallinfo2 */
    struct mallinfo heap = mallinfo();
    return (long)heap.uordblks + heap.hblkhd;
#else
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
#endif
}

static inline int thread_count(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static inline Tensors *new_tensors(int id, int count) {
    return copy_of(&(Tensors){id, count, calloc((size_t)count + 1, sizeof(TensorDescriptor))}, sizeof(Tensors));
}

static inline void free_tensors(Tensors *tensors) {
    for (TensorDescriptor *each = tensors->tensors; each < tensors->tensors + tensors->num_tensors; each++)
        free(each->name), free(each->shape), free(each->data);
    free(tensors->tensors), free(tensors);
}

/* The same tensors as the generations before v2 have them. `tensors` is used up. */
static inline tensors_struct *as_arrays(Tensors *tensors) {
    size_t count = (size_t)tensors->num_tensors, room = (count + 1) * sizeof(void *);
    tensors_struct arrays = {count, malloc(room), malloc(room), malloc(room), malloc(room), malloc(room)};
    for (size_t index = 0; index < count; index++) {
        TensorDescriptor *each = &tensors->tensors[index];
        arrays.names[index] = each->name, arrays.data[index] = each->data;
        arrays.data_types[index] = each->data_type, arrays.ranks[index] = (size_t)each->rank;
        arrays.shapes[index] = calloc((size_t)each->rank + 1, sizeof(size_t));
        for (int axis = 0; axis < each->rank; axis++) arrays.shapes[index][axis] = (size_t)each->shape[axis];
        each->name = each->data = NULL;
    }
    free_tensors(tensors);
    return copy_of(&arrays, sizeof arrays);
}

static inline void free_arrays(tensors_struct *arrays) {
    for (size_t index = 0; index < arrays->num_tensors; index++)
        free(arrays->names[index]), free(arrays->shapes[index]), free(arrays->data[index]);
    free(arrays->names), free(arrays->data_types), free(arrays->ranks), free(arrays->shapes), free(arrays->data);
    free(arrays);
}

/* For the models of `scaling_model`, which give y = factor * x + z and its total. Here x is id + i, and z is 100. */
static inline Tensors *scaling_request(int id) {
    float x[4], z[4] = {100, 100, 100, 100};
    for (int index = 0; index < 4; index++) x[index] = (float)(id + index);
    Tensors *tensors = new_tensors(id, 2);
    for (int index = 0; index < 2; index++)
        tensors->tensors[index] = (TensorDescriptor){
            strdup(index ? "z" : "x"),       DATA_TYPE_FLOAT, 2, copy_of((int[]){1, 4}, 2 * sizeof(int)), sizeof x,
            copy_of(index ? z : x, sizeof x)};
    return tensors;
}

static inline bool is_scaled(const void *data, int id, int factor) {
    float y[4];
    memcpy(y, data, sizeof y);
    for (int index = 0; index < 4; index++)
        if (y[index] != (float)(factor * (id + index) + 100)) return false;
    return true;
}

typedef struct {
    const char *name;
    void (*run)(void);
} named_check;

static inline int run_named(const named_check *checks, int count, const char *name) {
    int index = 0;
    while (index < count && strcmp(checks[index].name, name)) index++;
    CHECK(index < count);
    checks[index].run();
    return 0;
}
