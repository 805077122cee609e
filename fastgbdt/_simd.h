/* Vectors of 64-bit lanes. Cython emits the operators and the C compiler makes them vector instructions.
   A compiler without vector types gets one lane, which turns each vector loop into a plain one. */
#ifndef FASTGBDT_SIMD_H
#define FASTGBDT_SIMD_H
#include <stdint.h>
#include <string.h>

static inline int64_t bits_of(double x) { int64_t bits; memcpy(&bits, &x, 8); return bits; }
static inline double from_bits(int64_t bits) { double x; memcpy(&x, &bits, 8); return x; }

#if defined(__GNUC__) && !defined(FASTGBDT_PLAIN_LOOPS)
#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX2__)
#define LANES 4
#else
#define LANES 2
#endif
#if LANES >= 4
#include <immintrin.h>
#endif
typedef double f64v __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef int64_t i64v __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef uint64_t u64v __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef int64_t pair __attribute__((vector_size(16), aligned(8), may_alias));
typedef int64_t quad __attribute__((vector_size(32), aligned(8), may_alias));
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (i64v){__VA_ARGS__})
#endif
#define ZEROS(v) ((__typeof__(v)){0})
#define lane_bits(v) ((i64v)(v))
#define lane_doubles(v) ((f64v)(v))
#define lane(v, i) ((v)[i])
static inline f64v splat(double x) { f64v zero = {0}; return x - zero; }
#define is_below(a, b) ((i64v)((a) < (b)))
#define shift_down(v, n) ((i64v)((u64v)(v) >> (n)))
#define add_pair(to, from) (*(to) += (from))
#define add_quad(to, from) (*(to) += (from))
#if LANES == 8
#define lane_numbers() ((i64v){0, 1, 2, 3, 4, 5, 6, 7})
#define LANES_UP(v, n) SHUFFLE(ZEROS(v), v, 8 - n, 9 - n, 10 - n, 11 - n, 12 - n, 13 - n, 14 - n, 15 - n)
#define ADD_EARLIER_LANES(v) (v += LANES_UP(v, 1), v += LANES_UP(v, 2), v + LANES_UP(v, 4))
#define last_lane(v) SHUFFLE(v, v, 7, 7, 7, 7, 7, 7, 7, 7)
#define even_lanes(a, b) SHUFFLE(a, b, 0, 2, 4, 6, 8, 10, 12, 14)
#define odd_lanes(a, b) SHUFFLE(a, b, 1, 3, 5, 7, 9, 11, 13, 15)
#elif LANES == 4
#define lane_numbers() ((i64v){0, 1, 2, 3})
/* Whole halves move, and lanes within a half: on Zen, a general shuffle is several times slower. */
#define HALVES(a, b, which) ((__typeof__(a))_mm256_permute2f128_pd((__m256d)(a), (__m256d)(b), which))
#define ODD_TWICE(v) ((__typeof__(v))_mm256_permute_pd((__m256d)(v), 15))
#define ADD_EARLIER_LANES(v) (v += SHUFFLE(ZEROS(v), v, 0, 4, 2, 6), v + HALVES(ODD_TWICE(v), v, 0x08))
#define last_lane(v) HALVES(ODD_TWICE(v), v, 0x11)
#define even_lanes(a, b) SHUFFLE(HALVES(a, b, 0x20), HALVES(a, b, 0x31), 0, 4, 2, 6)
#define odd_lanes(a, b) SHUFFLE(HALVES(a, b, 0x20), HALVES(a, b, 0x31), 1, 5, 3, 7)
#else
#define lane_numbers() ((i64v){0, 1})
#define ADD_EARLIER_LANES(v) (v + SHUFFLE(ZEROS(v), v, 0, 2))
#define last_lane(v) SHUFFLE(v, v, 1, 1)
#define even_lanes(a, b) SHUFFLE(a, b, 0, 2)
#define odd_lanes(a, b) SHUFFLE(a, b, 1, 3)
#endif

#else
#define LANES 1
typedef double f64v;
typedef int64_t i64v;
typedef struct { int64_t first, second; } pair;
typedef struct { pair first, second; } quad;
#define lane_bits(v) bits_of(v)
#define lane_doubles(v) from_bits(v)
#define lane(v, i) (v)
#define splat(x) ((double)(x))
#define is_below(a, b) (-(i64v)((a) < (b)))
#define shift_down(v, n) ((i64v)((uint64_t)(v) >> (n)))
#define add_pair(to, from) ((to)->first += (from).first, (to)->second += (from).second)
#define add_quad(to, from) (add_pair(&(to)->first, (from).first), add_pair(&(to)->second, (from).second))
#define lane_numbers() ((i64v)0)
#define ADD_EARLIER_LANES(v) (v)
#define last_lane(v) (v)
#define even_lanes(a, b) (a)
#define odd_lanes(a, b) (b)
#endif

static inline f64v running_sum(f64v v) { return ADD_EARLIER_LANES(v); }
static inline i64v running_total(i64v v) { return ADD_EARLIER_LANES(v); }
static inline f64v choose(i64v mask, f64v a, f64v b) { return lane_doubles((mask & lane_bits(a)) | (~mask & lane_bits(b))); }
#if LANES == 8
#define any_lane(mask) (_mm512_test_epi64_mask((__m512i)(mask), (__m512i)(mask)) != 0)
#define lane_max(a, b) ((f64v)_mm512_max_pd(a, b))
#define lane_min(a, b) ((f64v)_mm512_min_pd(a, b))
#elif LANES == 4
#define any_lane(mask) (_mm256_movemask_pd((__m256d)(mask)) != 0)
#define lane_max(a, b) ((f64v)_mm256_max_pd(a, b))
#define lane_min(a, b) ((f64v)_mm256_min_pd(a, b))
#else
static inline int any_lane(i64v mask) { return (lane(mask, 0) | lane(mask, LANES - 1)) != 0; }
static inline f64v lane_max(f64v a, f64v b) { return choose(is_below(b, a), a, b); }
static inline f64v lane_min(f64v a, f64v b) { return choose(is_below(a, b), a, b); }
#endif
#endif
