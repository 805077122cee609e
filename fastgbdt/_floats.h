/* Vectors of float32, each made from two vectors of 64-bit lanes, in no set order. A plain loop takes the first only. */
#ifndef FASTGBDT_FLOATS_H
#define FASTGBDT_FLOATS_H
#include "_simd.h"

#if LANES > 1
#define FLOAT_LANES (2 * LANES)
typedef float f32v __attribute__((vector_size(8 * LANES)));
typedef int32_t i32v __attribute__((vector_size(8 * LANES)));
#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector((f32v)(a), (f32v)(b), __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle((f32v)(a), (f32v)(b), (i32v){__VA_ARGS__})
#endif
#define QUARTET(i) i, i + 2, FLOAT_LANES + i, FLOAT_LANES + i + 2
#if LANES == 8
#define QUARTETS(i) QUARTET(i), QUARTET(i + 4), QUARTET(i + 8), QUARTET(i + 12)
#define as_floats(a, b) ((f32v)_mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(a)), _mm512_cvtpd_ps(b), 1))
#define float_max(a, b) ((f32v)_mm512_max_ps(a, b))
#define any_at_least(v, x) (_mm512_cmp_ps_mask(v, float_splat(x), _CMP_GE_OQ) != 0)
#elif LANES == 4
#define QUARTETS(i) QUARTET(i), QUARTET(i + 4)
#define as_floats(a, b) ((f32v)_mm256_insertf128_ps(_mm256_castps128_ps256(_mm256_cvtpd_ps(a)), _mm256_cvtpd_ps(b), 1))
#define float_max(a, b) ((f32v)_mm256_max_ps(a, b))
#define any_at_least(v, x) (_mm256_movemask_ps((__m256)((v) >= (x))) != 0)
#else
#define QUARTETS(i) QUARTET(i)
static inline f32v as_floats(f64v a, f64v b) { return (f32v){(float)a[0], (float)a[1], (float)b[0], (float)b[1]}; }
static inline f32v float_max(f32v a, f32v b) { return (f32v)(((a > b) & (i32v)a) | (~(a > b) & (i32v)b)); }
#define any_at_least(v, x) any_lane((i64v)((v) >= (x)))
#endif
#define halves(a, b, high, mask) __builtin_convertvector((i32v)PICK(a, b, QUARTETS(((high) ^ PY_BIG_ENDIAN))) & (mask), f32v)
#define float_lane(v, i) ((v)[i])
static inline f32v float_splat(float x) { f32v zero = {0}; return x - zero; }
static inline f32v if_between(f32v low, f32v x, f32v high, f32v v) { return (f32v)((low <= x) & (x <= high) & (i32v)v); }

#else
#define FLOAT_LANES 1
typedef float f32v;
#define as_floats(a, b) ((float)(a))
#define float_max(a, b) ((a) > (b) ? (a) : (b))
#define any_at_least(v, x) ((v) >= (x))
#define halves(a, b, high, mask) ((float)((int32_t)((a) >> 32 * (high)) & (mask)))
#define float_lane(v, i) (v)
#define float_splat(x) ((float)(x))
#define if_between(low, x, high, v) ((low) <= (x) && (x) <= (high) ? (v) : 0.0f)
#endif
#define low_halves(a, b, mask) halves(a, b, 0, mask)
#define high_halves(a, b) halves(a, b, 1, -1)
#endif
