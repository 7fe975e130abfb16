/* For GNU C on a processor whose vectors are narrower than those that the code was tiled for.
 *
 * GCC would keep such vectors in memory, at a tenth of the speed. So from here on every vector has four lanes, and
 * EACH_LANE runs a tile once for each four of its own. */
#ifndef RINGLET_NARROW_VECTORS_H
#define RINGLET_NARROW_VECTORS_H

#define i8x8 i8x4
#define i8x16 i8x4
#define i16x8 i16x4
#define i16x16 i16x4
#define i32x8 i32x4
#define i32x16 i32x4
#define i64x8 i64x4
#define i64x16 i64x4
#define u8x8 u8x4
#define u8x16 u8x4
#define u16x8 u16x4
#define u16x16 u16x4
#define u32x8 u32x4
#define u32x16 u32x4
#define u64x8 u64x4
#define u64x16 u64x4
#define f16x8 f16x4
#define f16x16 f16x4
#define f32x8 f32x4
#define f32x16 f32x4
#define f64x8 f64x4
#define f64x16 f64x4

#undef EACH_LANE
#undef is_lane
#undef vector_lane
#undef vector_list
#undef vector_load
#undef vector_store
#undef vector_load_backward
#undef vector_load_alternate
#undef vector_call
#undef vector_call2
#undef add_products

#define EACH_LANE(lanes) for (intptr_t lane = 0; lane < lanes; lane += 4)
#define is_lane(number) (lane == (number) / 4 * 4)
#define vector_lane(vector, number) ((vector)[(number) % 4])
#define vector_list(V, lanes, ...) FOUR_OF_##lanes(V, __VA_ARGS__)
#define FOUR_AT(V, first, offset) (*(JOIN(V, u) *)&(&(first))[offset])
#define vector_load(V, first) FOUR_AT(const V, first, lane)
#define vector_store(V, first, vector) (FOUR_AT(V, first, lane) = (vector))
#define vector_load_backward(V, M, lanes, first) \
    vector_shuffle(M, FOUR_AT(const V, first, -lane - 3), FOUR_AT(const V, first, -lane - 3), BACKWARD_4)
#define vector_load_alternate(V, M, lanes, first) \
    vector_shuffle(M, FOUR_AT(const V, first, 2 * lane), FOUR_AT(const V, first, 2 * lane + 3), ALTERNATE_4)
#define vector_call(name, lanes, x) JOIN(name##_f32x, AT_MOST_FOUR_##lanes)(x)
#define vector_call2(name, lanes, a, b) JOIN(name##_f32x, AT_MOST_FOUR_##lanes)(a, b)
#define add_products(name, lanes) add_##name##_i32x4

#define AT_MOST_FOUR_1 1
#define AT_MOST_FOUR_4 4
#define AT_MOST_FOUR_8 4
#define AT_MOST_FOUR_16 4
#define FOUR_OF_4(V, a, b, c, d) ((V){a, b, c, d})
#define FOUR_OF_8(V, a, b, c, d, e, f, g, h) (lane & 4 ? FOUR_OF_4(V, e, f, g, h) : FOUR_OF_4(V, a, b, c, d))
#define FOUR_OF_16(V, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p) \
    (lane & 8 ? FOUR_OF_8(V, i, j, k, l, m, n, o, p) : FOUR_OF_8(V, a, b, c, d, e, f, g, h))

#endif
