/* Elementary functions on vectors of WIDTH float32 values. Included once for each width.
 *
 * Every width does the same arithmetic, so a result does not depend on how its kernel was tiled. The coefficients are
 * minimax fits; the results are within a few units in the last place. NaN always gives NaN. */
#define F WITH_WIDTH(f32x, WIDTH)
#define I WITH_WIDTH(i32x, WIDTH)
#define FUNCTION INLINE __attribute__((overloadable)) F
#define TERM(x, higher, coefficient) multiply_add(x, (F)(higher), (F)(coefficient))
#define ROUNDER 12582912.0f /* adding 1.5 * 2^23 leaves the nearest integer in the low bits */

FUNCTION vector_clamp(F x, f32 low, f32 high) {
    x = (F)low > x ? (F)low : x;
    return (F)high < x ? (F)high : x;
}

/* exp(x) * 2^shift, for a result that is a normal number. */
FUNCTION scaled_exp(F x, i32 shift) {
    F rounded = TERM(x, 1.44269504f, ROUNDER), n = rounded - ROUNDER;
    F r = TERM(n, 2.12194440e-4f, TERM(n, -0.693359375f, x));
    F tail = TERM(r, TERM(r, TERM(r, 8.312521346e-3f, 4.189014655e-2f), 1.666711461e-1f), 4.999923156e-1f);
    return (TERM(r * r, tail, r) + 1.0f) * (F)(((I)rounded + (127 + shift)) << 23);
}

FUNCTION vector_exp(F x) {
    F result = scaled_exp(vector_clamp(x, -86.5f, 89.0f), -1) * 2.0f;
    return x < -86.5f ? (F)0.0f : result;
}

FUNCTION vector_sigmoid(F x) { return 1.0f / (1.0f + scaled_exp(vector_clamp(-x, -80.0f, 88.3f), 0)); }

FUNCTION vector_tanh(F x) {
    x = vector_clamp(x, -8.2f, 8.2f);
    F z = x * x;
    F top =
        TERM(z, TERM(z, TERM(z, TERM(z, 1.484056790e-8f, 2.163728253e-5f), 3.556686810e-3f), 1.343212335e-1f), 1.0f);
    F bottom =
        TERM(z, TERM(z, TERM(z, TERM(z, 8.370608251e-7f, 3.386441891e-4f), 2.610830040e-2f), 4.676544910e-1f), 1.0f);
    return vector_clamp(x * top / bottom, -1.0f, 1.0f);
}

FUNCTION vector_erf(F x) {
    x = vector_clamp(x, -3.92f, 3.92f);
    F z = x * x;
    F top = TERM(z, TERM(z, TERM(z, 2.050086306e-6f, 2.848821204e-4f), 3.765601263e-3f), 5.274867232e-2f);
    F bottom = TERM(z, TERM(z, TERM(z, 3.809167364e-5f, 1.162531265e-3f), 1.496918478e-2f), 1.141089700e-1f);
    top = TERM(z, TERM(z, top, 1.904061401e-1f), 1.128379146f);
    return vector_clamp(x * top / TERM(z, TERM(z, bottom, 5.020757891e-1f), 1.0f), -1.0f, 1.0f);
}

/* With x = m * 2^e and m near 1, log m = 2 atanh((m - 1) / (m + 1)). */
FUNCTION vector_log(F x) {
    I e = ((I)x - 0x3f3504f3) >> 23;
    F m = (F)((I)x - (e << 23)), s = (m - 1.0f) / (m + 1.0f), z = s * s;
    F tail = s * z * TERM(z, TERM(z, 2.987215306e-1f, 3.997752704e-1f), 6.666677649e-1f);
    F result = TERM(__builtin_convertvector(e, F), 0.693147181f, TERM(s, 2.0f, tail));
    result = x < INFINITY ? result : x;
    return x == 0.0f ? (F)-INFINITY : x < 0.0f ? (F)NAN : result;
}

/* The quotient makes up for the rounding of 1 + x. */
FUNCTION vector_log1p(F x) {
    F sum = 1.0f + x, kept = sum - 1.0f;
    return ((kept == 0.0f) | (x == INFINITY)) ? x : vector_log(sum) * (x / kept);
}

FUNCTION vector_power(F base, F exponent) {
    F size = __builtin_elementwise_abs(base), result = size == 1.0f ? size : vector_exp(exponent * vector_log(size));
    I is_small = __builtin_elementwise_abs(exponent) < 16777216.0f;
    I whole = __builtin_convertvector(is_small ? exponent : (F)0.0f, I);
    I is_fraction = is_small & (__builtin_convertvector(whole, F) != exponent);
    result = (F)((I)result | ((I)base & whole << 31 & ~is_fraction));
    result = ((base < 0.0f) & (base > -INFINITY) & is_fraction) ? (F)NAN : result;
    result = ((exponent != exponent) & (base != 1.0f)) ? exponent : result;
    return exponent == 0.0f ? (F)1.0f : result;
}

/* sin(x + quarters * pi / 2). The argument is reduced in double precision, which is exact enough up to 1e9 or so. */
FUNCTION shifted_sin(F x, f64 quarters) {
    typedef WITH_WIDTH(f64x, WIDTH) D;
    D wide = __builtin_convertvector(x, D), rounded = wide * 0.3183098861837907 + 0.5 * quarters + 6755399441055744.0;
    D turns = rounded - 6755399441055744.0 - 0.5 * quarters;
    F r = __builtin_convertvector(wide - turns * 3.1415926218032837 - turns * 3.178650954705639e-8, F), z = r * r;
    F tail = TERM(z, TERM(z, TERM(z, 2.605780651e-6f, -1.980960291e-4f), 8.333066246e-3f), -1.666665955e-1f);
    F result = (F)((I)TERM(r * z, tail, r) ^ __builtin_convertvector((WITH_WIDTH(i64x, WIDTH))rounded, I) << 31);
    for (int lane = 0; __builtin_reduce_or(__builtin_elementwise_abs(x) > 1e8f) && lane < WIDTH; lane++)
        if (fabsf(x[lane]) > 1e8f) result[lane] = quarters ? cosf(x[lane]) : sinf(x[lane]);
    return result;
}

FUNCTION vector_sin(F x) { return shifted_sin(x, 0); }
FUNCTION vector_cos(F x) { return shifted_sin(x, 1); }

#undef F
#undef I
#undef FUNCTION
#undef TERM
#undef ROUNDER
#undef WIDTH
