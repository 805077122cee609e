/* Make a module's inline functions always inline. Left to choose, compilers keep large ones whole, and so
   lose the constants that they are called with. */
#undef CYTHON_INLINE
#ifdef _MSC_VER
#define CYTHON_INLINE __forceinline
#else
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif
