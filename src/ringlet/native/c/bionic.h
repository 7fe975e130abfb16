/* The part of Android's C library that the runtime uses, on 64-bit processors. It stands in for each standard header.
 *
 * Bionic takes its constants and most structures from the kernel, as this does. Opaque types have room to spare. */
#ifndef RINGLET_BIONIC_H
#define RINGLET_BIONIC_H

#include <asm/stat.h>
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/time.h>
#include <stdarg.h>
#include <stddef.h>

typedef long ssize_t, off_t, time_t, pthread_t;
typedef int clockid_t;
typedef struct {
    long words[8];
} pthread_attr_t, pthread_mutex_t, pthread_cond_t, pthread_condattr_t, sigset_t;
typedef struct {
    unsigned long words[16];
} cpu_set_t;
typedef struct {
    const char *dli_fname;
    void *dli_fbase;
    const char *dli_sname;
    void *dli_saddr;
} Dl_info;

#define MAP_FAILED ((void *)-1)
#define SIG_SETMASK 2
#define RTLD_NOW 2
#define RTLD_NOLOAD 4
#define RTLD_NODELETE 0x1000
#define errno (*__errno())
#define CPU_COUNT(set) __sched_cpucount(sizeof(cpu_set_t), set)

int *__errno(void);
int __sched_cpucount(size_t, const cpu_set_t *);
#define AT_HWCAP 16
unsigned long getauxval(unsigned long);
int sched_getaffinity(int, size_t, cpu_set_t *), sched_yield(void), getpid(void), getpagesize(void);
int clock_gettime(clockid_t, struct timespec *);
void *dlopen(const char *, int);
int dladdr(const void *, Dl_info *);

int open(const char *, int, ...), close(int), fstat(int, struct stat *);
ssize_t pread(int, void *, size_t, off_t);
void *mmap(void *, size_t, int, int, int, off_t);
int munmap(void *, size_t), mprotect(void *, size_t, int), madvise(void *, size_t, int);

void *malloc(size_t), *calloc(size_t, size_t), *realloc(void *, size_t), free(void *);
int posix_memalign(void **, size_t, size_t);
void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t), *memset(void *, int, size_t);
int memcmp(const void *, const void *, size_t), strcmp(const char *, const char *);
size_t strlen(const char *);
char *strerror(int), *strstr(const char *, const char *);
long strtol(const char *, char **, int);
int snprintf(char *, size_t, const char *, ...), vsnprintf(char *, size_t, const char *, va_list);

int sigfillset(sigset_t *), pthread_sigmask(int, const sigset_t *, sigset_t *);
int pthread_attr_init(pthread_attr_t *), pthread_attr_destroy(pthread_attr_t *);
int pthread_attr_setstacksize(pthread_attr_t *, size_t);
int pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *), pthread_join(pthread_t, void **);
pthread_t pthread_self(void);
int pthread_mutex_init(pthread_mutex_t *, const void *);
int pthread_mutex_lock(pthread_mutex_t *), pthread_mutex_unlock(pthread_mutex_t *);
int pthread_condattr_init(pthread_condattr_t *), pthread_condattr_destroy(pthread_condattr_t *);
int pthread_condattr_setclock(pthread_condattr_t *, clockid_t);
int pthread_cond_init(pthread_cond_t *, const pthread_condattr_t *);
int pthread_cond_signal(pthread_cond_t *), pthread_cond_broadcast(pthread_cond_t *);
int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *);
int pthread_cond_timedwait(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);

/* clang-format off */
#define ONE(name) double name(double); float name##f(float);
#define TWO(name) double name(double, double); float name##f(float, float);
ONE(acos) ONE(acosh) ONE(asin) ONE(asinh) ONE(atan) ONE(atanh) ONE(cbrt) ONE(ceil) ONE(cos) ONE(cosh) ONE(erf) ONE(erfc)
ONE(exp) ONE(exp2) ONE(expm1) ONE(floor) ONE(log) ONE(log10) ONE(log1p) ONE(log2) ONE(nearbyint) ONE(rint) ONE(round)
ONE(sin) ONE(sinh) ONE(sqrt) ONE(tan) ONE(tanh) ONE(trunc) TWO(atan2) TWO(fmax) TWO(fmin) TWO(fmod) TWO(hypot) TWO(pow)
#undef ONE
#undef TWO
    /* clang-format on */
    double fma(double, double, double),
    ldexp(double, int);
float fmaf(float, float, float);

#endif
