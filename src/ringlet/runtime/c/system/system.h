/* All that the runtime asks of an operating system. posix.c or windows.c provides it, with one of two
 * loaders of code. */
#ifndef RINGLET_SYSTEM_SYSTEM_H
#define RINGLET_SYSTEM_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../ringlet.h"

/* Memory. It comes zeroed, or as NULL if there is none. Giving NULL back does nothing. */

size_t system_page_size(void);
/* Whole pages, which cost nothing until they are touched. */
char *system_map(uint64_t size);
void system_unmap(char *memory, uint64_t size);
/* The same, for what every step reads and nothing changes once it is sealed. */
char *system_map_constants(uint64_t size);
void system_seal_constants(char *memory, uint64_t size);
void system_unmap_constants(char *memory, uint64_t size);
void *system_allocate_aligned(size_t alignment, size_t size);
void system_free_aligned(void *memory);

/* Files, for reading. On Windows a path is UTF-8. */
typedef struct {
    intptr_t handle;
    uint64_t size;
} system_file;

bool system_open_file(system_file *file, const char *path, ringlet_error *error);
/* Reads from the start of the file, and gives the number of bytes that it got. */
size_t system_read_file(const system_file *file, char *bytes, size_t size);
void system_close_file(system_file *file);

/* Code. A program's is an ELF library for glibc, which the runtime maps itself where the system cannot. */
#if !defined(__GLIBC__) && !defined(SYSTEM_MAPS_CODE)
#define SYSTEM_MAPS_CODE
#endif

typedef struct {
    void *handle;
    size_t size;
    const void *symbol;
} system_code;

/* Loads a program's code section and finds one symbol in it. `name` is the program's, for messages. */
bool system_load_code(system_code *code, const char *bytes, size_t size, const char *symbol, const char *name,
                      ringlet_error *error);
/* Does nothing to code that is not loaded. */
void system_unload_code(system_code *code);
/* Whole pages from `system_map`, which can then no longer be written. */
bool system_make_executable(char *memory, size_t size);
/* The library that the runtime is a part of stays in memory even if its host closes it. */
void system_keep_loaded(void);

/* Threads and locks. Each has room for the system's own structure, and must not move once it is in use. */
typedef union {
    uint64_t words[8];
    void *pointer;
} system_room;

typedef struct {
    system_room room;
    void (*run)(void *argument);
    void *argument;
} system_thread;

typedef struct {
    system_room room;
} system_mutex;

typedef struct {
    system_room room;
} system_condition;

/* The thread takes no signals, so that the host's handlers run in the host's own threads. */
bool system_start_thread(system_thread *thread, void (*run)(void *argument), void *argument);
void system_join_thread(system_thread *thread);
/* Of the calling thread. Another may get it once this one has ended. */
uintptr_t system_thread_id(void);
void system_yield(void);

/* A mutex or a condition holds no resource, so neither is destroyed. */
void system_init_mutex(system_mutex *mutex);
void system_lock(system_mutex *mutex);
void system_unlock(system_mutex *mutex);
void system_init_condition(system_condition *condition);
void system_wake_one(system_condition *condition);
void system_wake_all(system_condition *condition);
void system_wait(system_condition *condition, system_mutex *mutex);
/* False once `system_nanoseconds` has passed the deadline. */
bool system_wait_until(system_condition *condition, system_mutex *mutex, int64_t deadline);

/* Clocks that never go back. The coarse one is cheaper, and good to a few milliseconds. */
int64_t system_nanoseconds(void);
int64_t system_coarse_nanoseconds(void);

/* The process and its processor. */

/* Differs in the child of a fork. */
int64_t system_process_id(void);
/* Those that this thread may run on, or 0 if that is unknown. */
int32_t system_core_count(void);
/* Only Arm needs the system to tell. The first is for 32 bits, and the second for 64. */
bool system_has_neon(void);
bool system_has_dot_product(void);

#endif
