/* A kernel does the parts from lo to hi of its work. Its words are its pointers and sizes.
   It returns 0, or 1 if a check failed. */
typedef long long word;
#define KERNEL(name) int name(const word *words, word lo, word hi)
#define INLINE static inline __attribute__((always_inline, unused))
