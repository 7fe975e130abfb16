/* What generated code may call in the C library, for a compiler that has none of its headers. */
#ifndef RINGLET_FREESTANDING_H
#define RINGLET_FREESTANDING_H

#include <stddef.h>

#if defined(__GNUC__)
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#else
#define INFINITY (1e30f * 1e30f)
#define NAN (INFINITY * 0.0f)
#endif

void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);

float ceilf(float), cosf(float), fabsf(float), floorf(float), fmaf(float, float, float), rintf(float), sinf(float);
float sqrtf(float);
double acos(double), acosh(double), asin(double), asinh(double), atan(double), atanh(double), ceil(double), cos(double);
double cosh(double), erf(double), exp(double), fabs(double), floor(double), log(double), log1p(double), rint(double);
double sin(double), sinh(double), sqrt(double), tan(double), tanh(double);
double atan2(double, double), copysign(double, double), fmod(double, double), pow(double, double);
double expm1(double), fma(double, double, double);

#endif
