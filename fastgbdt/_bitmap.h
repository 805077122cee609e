/* Sets of 64 rows, a bit each. They split faster than lists while a node has one row in BITMAP_SHARE. */
#ifndef FASTGBDT_BITMAP_H
#define FASTGBDT_BITMAP_H
#include "_simd.h"

#if LANES == 8 && defined(__AVX512VBMI2__)
#define BITMAP_SHARE 47
#define HAS_COMPRESS 1
#define FEW_ROWS 16
#define store_8_rows(out, places, first, skip) ((void)(skip))
#define LOOK_UP_128(table, codes) _mm512_permutex2var_epi8(_mm512_loadu_si512(table), codes, _mm512_loadu_si512((table) + 64))
static inline __m512i look_up_256(const uint8_t *t, __m512i c) { return _mm512_mask_blend_epi8(_mm512_movepi8_mask(c), LOOK_UP_128(t, c), LOOK_UP_128(t + 128, c)); }
#define rows_flagged(rows, codes, flags) _mm512_mask_test_epi8_mask(rows, look_up_256(flags, _mm512_maskz_loadu_epi8(rows, codes)), _mm512_set1_epi8(1))
#define count_rows(rows) ((int)_mm_popcnt_u64(rows))
#define BYTE_NUMBERS _mm512_add_epi64(_mm512_set1_epi64(0x0706050403020100), (__m512i)(lane_numbers() * 0x0808080808080808))
/* On Zen, the zeroing form of compress waits for its register's last value, which doubles the time. */
#define store_few_rows(out, rows, first) _mm512_storeu_si512(out, _mm512_add_epi32(_mm512_cvtepu8_epi32(_mm512_castsi512_si128(_mm512_mask_compress_epi8(BYTE_NUMBERS, rows, BYTE_NUMBERS))), _mm512_set1_epi32(first)))
#define without_few_rows(rows) _pdep_u64(~0xFFFFULL, rows)
#define fill_rows(out, rows, value) _mm512_storeu_si512(out, _mm512_mask_set1_epi8(_mm512_loadu_si512(out), rows, value))
#else
#define HAS_COMPRESS 0
#define FEW_ROWS 2
#define WITHOUT_LOWEST(rows) ((rows) & ((rows) - 1))
#define without_few_rows(rows) WITHOUT_LOWEST(WITHOUT_LOWEST(rows))
#if LANES >= 4
#define BITMAP_SHARE 19
#define LOAD_32(address) _mm256_loadu_si256((const __m256i *)(address))
#define FROM_16_BYTES(table, codes) _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(table))), codes)
#define BYTE_BITS _mm256_set1_epi64x((int64_t)0x8040201008040201ULL)
#define HAS_BITS(bytes, bits) _mm256_cmpeq_epi8(_mm256_and_si256(bytes, bits), bits)
#define BIT_OF(codes) _mm256_shuffle_epi8(BYTE_BITS, _mm256_and_si256(_mm256_srli_epi16(codes, 4), _mm256_set1_epi8(7)))
static inline uint64_t flagged_32(__m256i c, const uint8_t *t) { return (uint32_t)_mm256_movemask_epi8(HAS_BITS(FROM_16_BYTES(t, c) | FROM_16_BYTES(t + 16, c ^ _mm256_set1_epi8(-128)), BIT_OF(c))); }
#define rows_flagged(rows, codes, flags) ((rows) & (flagged_32(LOAD_32(codes), flags) | flagged_32(LOAD_32((codes) + 32), flags) << 32))
#define count_rows(rows) ((int)_mm_popcnt_u64(rows))
#define store_8_rows(out, places, first, skip) _mm256_storeu_si256((__m256i *)(out), _mm256_add_epi32(_mm256_add_epi32(LOAD_32(places), _mm256_set1_epi32(first)), _mm256_set1_epi32(skip)))
#define store_few_rows(out, rows, first) ((out)[0] = (first) + (int)_tzcnt_u64(rows), (out)[1] = (first) + (int)_tzcnt_u64(WITHOUT_LOWEST(rows)))
#define SPREAD_32(rows) _mm256_shuffle_epi8(_mm256_set1_epi32((int)(rows)), _mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303))
#define FILL_32(out, rows, value) _mm256_storeu_si256((__m256i *)(out), _mm256_blendv_epi8(LOAD_32(out), _mm256_set1_epi8(value), HAS_BITS(SPREAD_32(rows), BYTE_BITS)))
#define fill_rows(out, rows, value) (FILL_32(out, rows, value), FILL_32((out) + 32, (rows) >> 32, value))
#else
#define BITMAP_SHARE 0 /* only lists are used */
#define rows_flagged(rows, codes, flags) ((void)(codes), rows)
#define count_rows(rows) 0
#define store_few_rows(out, rows, first) ((void)0)
#define store_8_rows(out, places, first, skip) ((void)(skip))
#define fill_rows(out, rows, value) ((void)(rows), (void)(value))
#endif
#endif
#endif
