/* Sets of 64 rows, a bit each. Only AVX-512 makes these faster than lists of rows. */
#ifndef FASTGBDT_BITMAP_H
#define FASTGBDT_BITMAP_H
#include "_simd.h"

#if LANES == 8 && defined(__AVX512VBMI2__)
#define HAS_FAST_BITMAPS 1
#define LOOK_UP_128(table, codes) _mm512_permutex2var_epi8(_mm512_loadu_si512(table), codes, _mm512_loadu_si512((table) + 64))
static inline __m512i look_up_256(const uint8_t *t, __m512i c) { return _mm512_mask_blend_epi8(_mm512_movepi8_mask(c), LOOK_UP_128(t, c), LOOK_UP_128(t + 128, c)); }
#define rows_flagged(rows, codes, flags) _mm512_mask_test_epi8_mask(rows, look_up_256(flags, _mm512_maskz_loadu_epi8(rows, codes)), _mm512_set1_epi8(1))
#define count_rows(rows) ((int)_mm_popcnt_u64(rows))
#define BYTE_NUMBERS _mm512_add_epi64(_mm512_set1_epi64(0x0706050403020100), (__m512i)(lane_numbers() * 0x0808080808080808))
/* On Zen, the zeroing form of compress waits for its register's last value, which doubles the time. */
#define store_16_rows(out, rows, first) _mm512_storeu_si512(out, _mm512_add_epi32(_mm512_cvtepu8_epi32(_mm512_castsi512_si128(_mm512_mask_compress_epi8(BYTE_NUMBERS, rows, BYTE_NUMBERS))), _mm512_set1_epi32(first)))
#define without_16_rows(rows) _pdep_u64(~0xFFFFULL, rows)
#define fill_rows(out, rows, value) _mm512_storeu_si512(out, _mm512_mask_set1_epi8(_mm512_loadu_si512(out), rows, value))
#else
#define HAS_FAST_BITMAPS 0
#define EACH_ROW(rows) for (int i = 0; i < 64; i++) if ((rows) >> i & 1)
static inline uint64_t rows_flagged(uint64_t rows, const uint8_t *codes, const uint8_t *flags) { uint64_t found = 0; EACH_ROW(rows) found |= (uint64_t)flags[codes[i]] << i; return found; }
static inline int count_rows(uint64_t rows) { int n = 0; EACH_ROW(rows) n++; return n; }
static inline void store_16_rows(int32_t *out, uint64_t rows, int32_t first) { int n = 0; EACH_ROW(rows) if (n < 16) out[n++] = first + i; }
static inline uint64_t without_16_rows(uint64_t rows) { for (int n = 0; n < 16; n++) rows &= rows - 1; return rows; }
static inline void fill_rows(uint8_t *out, uint64_t rows, uint8_t value) { EACH_ROW(rows) out[i] = value; }
#endif
#endif
