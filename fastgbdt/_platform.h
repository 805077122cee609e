/* One-line wrappers over what compilers and operating systems spell differently. */
#ifndef FASTGBDT_PLATFORM_H
#define FASTGBDT_PLATFORM_H
#include <omp.h>
#include <stdint.h>

#define byte_of(word, i) ((word) >> 8 * (PY_BIG_ENDIAN ? 7 - (i) : (i)) & 255)

#ifdef _MSC_VER
#define NOMINMAX
#include <intrin.h>
#include <windows.h>
#define has_avx2() IsProcessorFeaturePresent(PF_AVX2_INSTRUCTIONS_AVAILABLE)
#define has_avx512() IsProcessorFeaturePresent(PF_AVX512F_INSTRUCTIONS_AVAILABLE)
#define prefetch(address) PreFetchCacheLine(PF_TEMPORAL_LEVEL_1, address)
#define prefetch_far(address) PreFetchCacheLine(PF_TEMPORAL_LEVEL_2, address)
#define prefetch_to_write(address) PrefetchForWrite(address)
#define atomic_read(address) ReadAcquire64(address)
#define atomic_write(address, value) WriteRelease64(address, value)
#define atomic_swap_if(address, old, value) (InterlockedCompareExchange64(address, value, old) == (old))
#define spin_pause() YieldProcessor()
#define yield_core() SwitchToThread()
#define release_openmp_threads() ((void)0)
#else
#include <sched.h>
/* Without the empty assembly, GCC deletes calls to a function that only prefetches. */
#define prefetch(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
#define prefetch_far(address) do { __builtin_prefetch(address, 0, 2); __asm__ volatile(""); } while (0)
#define prefetch_to_write(address) do { __builtin_prefetch(address, 1); __asm__ volatile(""); } while (0)
#define atomic_read(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
#define atomic_write(address, value) __atomic_store_n(address, value, __ATOMIC_RELEASE)
#define atomic_swap_if(address, old, value) __sync_bool_compare_and_swap(address, old, value)
#define yield_core() sched_yield()
#define release_openmp_threads() omp_pause_resource_all(omp_pause_soft)
#ifdef __x86_64__
#define has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
#define has_avx512() (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi2"))
#define spin_pause() __builtin_ia32_pause()
#else
#define has_avx2() 0
#define has_avx512() 0
#define spin_pause() ((void)0)
#endif
#endif
#endif
