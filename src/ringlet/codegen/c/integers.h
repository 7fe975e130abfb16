/* Integer operations that are defined for all operands. They are plain enough for OpenCL C and CUDA too. */
INLINE i64 floor_divide(i64 value, i64 divisor) { return value / divisor - (value % divisor < 0); }
INLINE i64 floor_modulo(i64 value, i64 divisor) { return value - floor_divide(value, divisor) * divisor; }

INLINE i64 shortfall(i64 value, i64 goal) { return value < goal ? goal - value : 0; }

INLINE intptr_t checked_index(ringlet_call *call, i64 index, i64 extent) {
    if (index >= -extent && index < extent) return (intptr_t)(index < 0 ? index + extent : index);
    /* stream/failures.py reports a row that a mask hides by this index. */
    call->fault = index == -0x4D41534B4D41534B ? RINGLET_FAULT_HIDDEN_ROW : RINGLET_FAULT_INDEX;
    return 0;
}

INLINE i64 division_fault(ringlet_call *call) {
    call->fault = RINGLET_FAULT_DIVISION;
    return 0;
}

INLINE i64 signed_divide(ringlet_call *call, i64 a, i64 b) {
    return !b ? division_fault(call) : b == -1 ? (i64)(0 - (u64)a) : a / b;
}
INLINE i64 signed_remainder(ringlet_call *call, i64 a, i64 b) {
    return !b ? division_fault(call) : b == -1 ? 0 : a % b;
}
INLINE i64 signed_modulo(ringlet_call *call, i64 a, i64 b) {
    i64 left = signed_remainder(call, a, b);
    return left && (left < 0) != (b < 0) ? left + b : left;
}
INLINE u64 unsigned_divide(ringlet_call *call, u64 a, u64 b) { return b ? a / b : (u64)division_fault(call); }
INLINE u64 unsigned_remainder(ringlet_call *call, u64 a, u64 b) { return b ? a % b : (u64)division_fault(call); }
INLINE u64 unsigned_modulo(ringlet_call *call, u64 a, u64 b) { return unsigned_remainder(call, a, b); }

/* Dot products of the numbers in a word of data with the signed bytes of the weights. */
INLINE i32 pair_product(i32 data, i16 weights) { return (i16)data * (i8)weights + (data >> 16) * (weights >> 8); }
INLINE i32 quad_product(i32 data, i32 weights) {
    i32 total = 0;
    for (int bit = 0; bit < 32; bit += 8) total += (u8)(data >> bit) * (i8)(weights >> bit);
    return total;
}
INLINE i32 small_quad_product(i32 data, i32 weights) { return quad_product(data, weights); }
INLINE i32 signed_quad_product(i32 data, i32 weights) {
    i32 total = 0;
    for (int bit = 0; bit < 32; bit += 8) total += (i8)(data >> bit) * (i8)(weights >> bit);
    return total;
}

INLINE u64 unsigned_power(u64 base, u64 exponent) {
    u64 result = 1;
    for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
    return result;
}
INLINE i64 signed_power(i64 base, i64 exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    return (i64)unsigned_power((u64)base, (u64)exponent);
}
