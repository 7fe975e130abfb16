/* Elementary functions on vectors of WIDTH float32 values, such as `exp_f32x8`. Included once for each width.
 *
 * Every width does the same arithmetic, so a result does not depend on how its kernel was tiled. The coefficients are
 * minimax fits; the results are within a few units in the last place. NaN always gives NaN. */
#define F JOIN(f32x, WIDTH)
#define D JOIN(f64x, WIDTH)
#define I JOIN(i32x, WIDTH)
#define U JOIN(u32x, WIDTH)
#define OWN(name) JOIN(name##_f32x, WIDTH)

#if WIDTH == 1
#define ALL(number) ((F)(number))
#define PICK(test, yes, no) ((test) ? (yes) : (no))
#define CONVERT(V, x) ((V)(x))
#define LANE(x, number) (x)
#define ANY(test) (test)
#define BITS(x) bits_of_f32(x)
#define FROM_BITS(bits) f32_from_bits(bits)
#define LOW_BITS(wide) low_bits_of_f64(wide)
#else
#define ALL(number) vector_spread(F, (f32)(number))
#define PICK(test, yes, no) vector_pick(F, I, test, yes, no)
#define CONVERT(V, x) vector_convert(V, x)
#define LANE(x, number) vector_lane(x, number)
#define ANY(test) vector_any(test)
#define BITS(x) ((U)(x))
#define FROM_BITS(bits) ((F)(bits))
#define LOW_BITS(wide) vector_convert(U, (JOIN(u64x, WIDTH))(wide))
#endif

#define ABS(x) FROM_BITS(BITS(x) & 0x7fffffffu)
#define TERM(x, higher, coefficient) multiply_add(x, higher, ALL(coefficient))
#define LINE(x, slope, coefficient) TERM(x, ALL(slope), coefficient)
#define ROUNDER 12582912.0f /* adding 1.5 * 2^23 leaves the nearest integer in the low bits */

INLINE F OWN(clamp)(F x, f32 low, f32 high) {
    x = PICK(ALL(low) > x, ALL(low), x);
    return PICK(ALL(high) < x, ALL(high), x);
}

/* exp(r) - 1, where r is at most half of log 2 from zero. */
INLINE F OWN(small_expm1)(F r) {
    F tail = TERM(r, TERM(r, LINE(r, 8.312521346e-3f, 4.189014655e-2f), 1.666711461e-1f), 4.999923156e-1f);
    return multiply_add(r * r, tail, r);
}

/* 2^(n + shift), from the whole number n plus ROUNDER. */
INLINE F OWN(two_to)(F rounded, i32 shift) { return FROM_BITS((BITS(rounded) + (u32)(127 + shift)) << 23); }

/* Splits exp(x) * 2^shift into (1 + result) * power, where the power of two must be a normal number. */
INLINE F OWN(split_exp)(F x, i32 shift, F *power) {
    F rounded = LINE(x, 1.44269504f, ROUNDER), n = rounded - ROUNDER;
    F r = multiply_add(n, ALL(2.12194440e-4f), multiply_add(n, ALL(-0.693359375f), x));
    *power = OWN(two_to)(rounded, shift);
    return OWN(small_expm1)(r);
}

INLINE F OWN(scaled_exp)(F x, i32 shift) {
    F power, excess = OWN(split_exp)(x, shift, &power);
    return multiply_add(excess, power, power);
}

INLINE F OWN(expm1)(F x) {
    F half, excess = OWN(split_exp)(OWN(clamp)(x, -20.0f, 89.0f), -1, &half);
    return multiply_add(excess, half, half - 0.5f) * 2.0f;
}

INLINE F OWN(exp)(F x) {
    F result = OWN(scaled_exp)(OWN(clamp)(x, -86.5f, 89.0f), -1) * 2.0f;
    return PICK(x < -86.5f, ALL(0), result);
}

INLINE F OWN(sigmoid)(F x) { return 1.0f / (1.0f + OWN(scaled_exp)(OWN(clamp)(-x, -80.0f, 88.3f), 0)); }

INLINE F OWN(tanh)(F x) {
    x = OWN(clamp)(x, -9.0f, 9.0f); /* there the quotient is past 1, so that large inputs give exactly 1 */
    F z = x * x;
    F top =
        TERM(z, TERM(z, TERM(z, LINE(z, 1.484056790e-8f, 2.163728253e-5f), 3.556686810e-3f), 1.343212335e-1f), 1.0f);
    F bottom =
        TERM(z, TERM(z, TERM(z, LINE(z, 8.370608251e-7f, 3.386441891e-4f), 2.610830040e-2f), 4.676544910e-1f), 1.0f);
    return OWN(clamp)(x * top / bottom, -1.0f, 1.0f);
}

INLINE F OWN(erf)(F x) {
    x = OWN(clamp)(x, -4.1f, 4.1f);
    F z = x * x;
    F top = TERM(z, TERM(z, LINE(z, 2.050086306e-6f, 2.848821204e-4f), 3.765601263e-3f), 5.274867232e-2f);
    F bottom = TERM(z, TERM(z, LINE(z, 3.809167364e-5f, 1.162531265e-3f), 1.496918478e-2f), 1.141089700e-1f);
    top = TERM(z, TERM(z, top, 1.904061401e-1f), 1.128379146f);
    return OWN(clamp)(x * top / TERM(z, TERM(z, bottom, 5.020757891e-1f), 1.0f), -1.0f, 1.0f);
}

/* Splits x into m * 2^twos with m near 1, and gives log m = 2 atanh((m - 1) / (m + 1)). */
INLINE F OWN(split_log)(F x, F *twos) {
    I e = (I)(BITS(x) - 0x3f3504f3u) >> 23;
    F m = FROM_BITS(BITS(x) - ((U)e << 23)), s = (m - 1.0f) / (m + 1.0f), z = s * s;
    F tail = s * z * TERM(z, LINE(z, 2.987215306e-1f, 3.997752704e-1f), 6.666677649e-1f);
    *twos = CONVERT(F, e);
    return multiply_add(s, ALL(2), tail);
}

INLINE F OWN(log)(F x) {
    F twos, rest = OWN(split_log)(x, &twos), result = multiply_add(twos, ALL(0.693147181f), rest);
    result = PICK(x < INFINITY, result, x);
    result = PICK(x < 0.0f, ALL(NAN), result);
    return PICK(x == 0.0f, ALL(-INFINITY), result);
}

/* The quotient makes up for the rounding of 1 + x. */
INLINE F OWN(log1p)(F x) {
    F sum = 1.0f + x, kept = sum - 1.0f;
    return PICK((kept == 0.0f) | (x == INFINITY), x, OWN(log)(sum) * (x / kept));
}

/* The base's power of two is kept apart from the rest of its logarithm, which it would round. So powers of two are
 * exact, and the error does not grow with the size of the base. */
INLINE F OWN(positive_power)(F base, F exponent) {
    F twos, rest = OWN(split_log)(base, &twos) * 1.44269504f;
    twos = PICK(base < INFINITY, twos, base);
    twos = PICK(base == 0.0f, ALL(-INFINITY), twos);
    F total = exponent * (twos + rest), rounded = total + ROUNDER;
    F r = multiply_add(exponent, rest, multiply_add(exponent, twos, ROUNDER - rounded)) * 0.693147181f;
    F half = OWN(two_to)(rounded, -1), result = (OWN(small_expm1)(r) + 1.0f) * half * 2.0f;
    result = PICK(total > 128.25f, ALL(INFINITY), result);
    return PICK(total < -125.0f, ALL(0), result);
}

INLINE F OWN(power)(F base, F exponent) {
    F size = ABS(base);
    F result = PICK(size == 1.0f, size, OWN(positive_power)(size, exponent));
    F small = PICK(ABS(exponent) < 16777216.0f, exponent, ALL(0)); /* any larger one is whole and even */
    I whole = CONVERT(I, small);
    I is_fraction = CONVERT(F, whole) != small;
    result = PICK(is_fraction, result, FROM_BITS(BITS(result) | (BITS(base) & (U)whole << 31)));
    result = PICK((base < 0.0f) & (base > -INFINITY) & is_fraction, ALL(NAN), result);
    result = PICK((exponent != exponent) & (base != 1.0f), exponent, result);
    return PICK(exponent == 0.0f, ALL(1), result);
}

/* sin(x + quarters * pi / 2). The argument is reduced in double precision, which is exact enough up to 1e9 or so. */
INLINE F OWN(shifted_sin)(F x, f64 quarters) {
    D wide = CONVERT(D, x), rounded = wide * 0.3183098861837907 + 0.5 * quarters + 6755399441055744.0;
    D turns = rounded - 6755399441055744.0 - 0.5 * quarters;
    F r = CONVERT(F, wide - turns * 3.1415926218032837 - turns * 3.178650954705639e-8), z = r * r;
    F tail = TERM(z, TERM(z, LINE(z, 2.605780651e-6f, -1.980960291e-4f), 8.333066246e-3f), -1.666665955e-1f);
    F result = FROM_BITS(BITS(multiply_add(r * z, tail, r)) ^ LOW_BITS(rounded) << 31);
    F size = ABS(x);
    for (int lane = 0; ANY(size > 1e8f) && lane < WIDTH; lane++)
        if (LANE(size, lane) > 1e8f) LANE(result, lane) = quarters != 0 ? cosf(LANE(x, lane)) : sinf(LANE(x, lane));
    return result;
}

INLINE F OWN(sin)(F x) { return OWN(shifted_sin)(x, 0); }
INLINE F OWN(cos)(F x) { return OWN(shifted_sin)(x, 1); }

#undef F
#undef D
#undef I
#undef U
#undef OWN
#undef ALL
#undef PICK
#undef CONVERT
#undef LANE
#undef ANY
#undef BITS
#undef FROM_BITS
#undef LOW_BITS
#undef ABS
#undef TERM
#undef LINE
#undef ROUNDER
#undef WIDTH
