/* system.h on Windows 10 and later. */
#include "system.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "../core/errors.h"

#define THREAD_STACK ((size_t)8 << 20)
#define LARGEST_READ ((size_t)1 << 30)
#define NANOSECONDS_PER_SECOND 1000000000
#define NANOSECONDS_PER_MILLISECOND 1000000

/* Memory */

size_t system_page_size(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwPageSize;
}

/* One byte more is mapped than was asked for, since a mapping cannot be empty. */
char *system_map(uint64_t size) {
    if (size >= PTRDIFF_MAX) return NULL;
    return VirtualAlloc(NULL, (size_t)size + 1, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void system_unmap(char *memory, uint64_t size) {
    (void)size;
    if (memory) VirtualFree(memory, 0, MEM_RELEASE);
}

char *system_map_constants(uint64_t size) { return system_map(size); }

void system_seal_constants(char *memory, uint64_t size) {
    DWORD before;
    VirtualProtect(memory, (size_t)size + 1, PAGE_READONLY, &before);
}

void system_unmap_constants(char *memory, uint64_t size) { system_unmap(memory, size); }

void *system_allocate_aligned(size_t alignment, size_t size) {
    void *memory = _aligned_malloc(size ? size : 1, alignment);
    return memory ? memset(memory, 0, size) : NULL;
}

void system_free_aligned(void *memory) { _aligned_free(memory); }

/* Files */

static const char *last_cause(void) {
    switch (GetLastError()) {
        case ERROR_FILE_NOT_FOUND:
        case ERROR_PATH_NOT_FOUND:
            return "there is no such file";
        case ERROR_ACCESS_DENIED:
            return "access is denied, or it is a folder";
        case ERROR_SHARING_VIOLATION:
            return "another process has locked it";
        default:
            return "Windows cannot open it";
    }
}

/* A path that is not UTF-8 is in the process's code page, as the arguments of `main` are. */
static HANDLE open_for_reading(const char *path) {
    UINT page = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0) ? CP_UTF8 : CP_ACP;
    int count = MultiByteToWideChar(page, 0, path, -1, NULL, 0);
    WCHAR *wide = calloc((size_t)count + 1, sizeof *wide);
    if (!wide) return INVALID_HANDLE_VALUE;
    MultiByteToWideChar(page, 0, path, -1, wide, count);
    DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE handle = CreateFileW(wide, GENERIC_READ, sharing, NULL, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, NULL);
    DWORD cause = GetLastError();
    free(wide);
    SetLastError(cause);
    return handle;
}

bool system_open_file(system_file *file, const char *path, ringlet_error *error) {
    HANDLE handle = open_for_reading(path);
    LARGE_INTEGER size;
    if (handle == INVALID_HANDLE_VALUE || !GetFileSizeEx(handle, &size)) {
        fail(error, RINGLET_BAD_FILE, "cannot read %s: %s; check the path", path, last_cause());
        if (handle != INVALID_HANDLE_VALUE) CloseHandle(handle);
        return false;
    }
    *file = (system_file){.handle = (intptr_t)handle, .size = (uint64_t)size.QuadPart};
    return true;
}

size_t system_read_file(const system_file *file, char *bytes, size_t size) {
    size_t done = 0;
    while (done < size) {
        OVERLAPPED place = {.Offset = (DWORD)done, .OffsetHigh = (DWORD)((uint64_t)done >> 32)};
        DWORD wanted = (DWORD)(size - done < LARGEST_READ ? size - done : LARGEST_READ), count;
        if (!ReadFile((HANDLE)file->handle, bytes + done, wanted, &count, &place) || !count) break;
        done += count;
    }
    return done;
}

void system_close_file(system_file *file) { CloseHandle((HANDLE)file->handle); }

/* Code */

bool system_make_executable(char *memory, size_t size) {
    DWORD before;
    return VirtualProtect(memory, size, PAGE_EXECUTE_READ, &before) &&
           FlushInstructionCache(GetCurrentProcess(), memory, size);
}

void system_keep_loaded(void) {
    static const WCHAR inside;
    HMODULE own;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, &inside, &own);
}

/* Threads and locks */

static SRWLOCK *native_mutex(system_mutex *mutex) { return (SRWLOCK *)&mutex->room; }
static CONDITION_VARIABLE *native_condition(system_condition *condition) {
    return (CONDITION_VARIABLE *)&condition->room;
}

static DWORD WINAPI run_thread(void *argument) {
    system_thread *thread = argument;
    thread->run(thread->argument);
    return 0;
}

bool system_start_thread(system_thread *thread, void (*run)(void *argument), void *argument) {
    thread->run = run;
    thread->argument = argument;
    thread->room.pointer =
        CreateThread(NULL, THREAD_STACK, run_thread, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->room.pointer;
}

void system_join_thread(system_thread *thread) {
    WaitForSingleObject(thread->room.pointer, INFINITE);
    CloseHandle(thread->room.pointer);
}

uintptr_t system_thread_id(void) { return GetCurrentThreadId(); }

void system_yield(void) { SwitchToThread(); }

void system_init_mutex(system_mutex *mutex) { InitializeSRWLock(native_mutex(mutex)); }
void system_lock(system_mutex *mutex) { AcquireSRWLockExclusive(native_mutex(mutex)); }
void system_unlock(system_mutex *mutex) { ReleaseSRWLockExclusive(native_mutex(mutex)); }

void system_init_condition(system_condition *condition) { InitializeConditionVariable(native_condition(condition)); }
void system_wake_one(system_condition *condition) { WakeConditionVariable(native_condition(condition)); }
void system_wake_all(system_condition *condition) { WakeAllConditionVariable(native_condition(condition)); }

void system_wait(system_condition *condition, system_mutex *mutex) {
    SleepConditionVariableSRW(native_condition(condition), native_mutex(mutex), INFINITE, 0);
}

bool system_wait_until(system_condition *condition, system_mutex *mutex, int64_t deadline) {
    int64_t left = deadline - system_nanoseconds();
    if (left <= 0) return false;
    int64_t milliseconds = (left - 1) / NANOSECONDS_PER_MILLISECOND + 1;
    DWORD limit = milliseconds < INFINITE ? (DWORD)milliseconds : INFINITE - 1;
    return SleepConditionVariableSRW(native_condition(condition), native_mutex(mutex), limit, 0) ||
           system_nanoseconds() < deadline; /* its timer is coarse, and may end a wait early */
}

/* Clocks */

int64_t system_nanoseconds(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    int64_t seconds = ticks.QuadPart / rate.QuadPart, rest = ticks.QuadPart % rate.QuadPart;
    return seconds * NANOSECONDS_PER_SECOND + rest * NANOSECONDS_PER_SECOND / rate.QuadPart;
}

int64_t system_coarse_nanoseconds(void) { return system_nanoseconds(); }

/* The process and its processor */

int64_t system_process_id(void) { return GetCurrentProcessId(); }

int32_t system_core_count(void) {
    DWORD_PTR own, all;
    if (!GetProcessAffinityMask(GetCurrentProcess(), &own, &all)) return 0;
    return __builtin_popcountll(own);
}

bool system_has_neon(void) { return false; }

bool system_has_dot_product(void) {
    enum { HAS_DOT_PRODUCT = 43 }; /* PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE */
    return IsProcessorFeaturePresent(HAS_DOT_PRODUCT);
}
#endif
