/* Table look-ups for a vector of indices. AVX-512 holds a small table in registers and permutes it.
   Elsewhere plain loads are faster than any gather, so the vector has one lane. */
#ifndef FASTGBDT_LOOKUP_H
#define FASTGBDT_LOOKUP_H
#include "_simd.h"

#define PARTS (8 / LANES)
typedef struct { i64v parts[PARTS]; } Mask;

/* 2 node + (key > threshold). Compilers spend five instructions on it, and a search takes twice as long. */
#if defined(__GNUC__) && defined(__x86_64__)
static inline uint64_t descend(uint64_t node, uint64_t key, const uint64_t *threshold) { __asm__("cmp %1, %2\n\tadc %0, %0" : "+r"(node) : "r"(key), "m"(*threshold) : "cc"); return node; }
#else
#define descend(node, key, threshold) (2 * (node) + ((key) > *(threshold)))
#endif

#if LANES == 8
#define LOOKUP_LANES 8
typedef u64v words;
typedef f64v reals;
#define as_reals(v) ((reals)(v))
#define EITHER(i, bit, a, b) ((words)_mm512_mask_blend_epi64(_mm512_test_epi64_mask((__m512i)(i), _mm512_set1_epi64(bit)), (__m512i)(a), (__m512i)(b)))
#define FROM_16(t, i) ((words)_mm512_permutex2var_epi64(_mm512_loadu_si512(t), (__m512i)(i), _mm512_loadu_si512((t) + 8)))
#define FROM_32(t, i) EITHER(i, 16, FROM_16(t, i), FROM_16((t) + 16, i))
#define FROM_64(t, i) EITHER(i, 32, FROM_32(t, i), FROM_32((t) + 32, i))
#define FROM_128(t, i) EITHER(i, 64, FROM_64(t, i), FROM_64((t) + 64, i))
#define look_up(t, i, size) ((size) <= 16 ? FROM_16(t, i) : (size) <= 32 ? FROM_32(t, i) : (size) <= 64 ? FROM_64(t, i) : FROM_128(t, i))
#define count_if_above(n, a, b) ((words)_mm512_mask_add_epi64((__m512i)(n), _mm512_cmpgt_epu64_mask((__m512i)(a), (__m512i)(b)), (__m512i)(n), _mm512_set1_epi64(1)))
#else
#define LOOKUP_LANES 1
typedef uint64_t words;
typedef double reals;
#define as_reals(v) from_bits(v)
#define look_up(t, i, size) ((t)[i])
#define count_if_above(n, a, b) ((n) + ((a) > (b)))
#endif
#endif
