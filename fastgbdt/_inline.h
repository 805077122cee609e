/* Make a module's inline functions inline all that they call. Left to choose, compilers keep large ones whole, and so
   lose the constants that they are called with. always_inline would refuse Cython's own recursive helpers. */
#undef CYTHON_INLINE
#ifdef _MSC_VER
#define CYTHON_INLINE __forceinline
#else
#define CYTHON_INLINE inline __attribute__((flatten))
#endif
