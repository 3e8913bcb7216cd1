/* A kernel's arguments are an array of pointers and sizes. It does the parts from lo to hi of its
   work, and returns 0, or 1 if a check failed. */
typedef long long word;
#define KERNEL(name) int name(const word *arguments, word lo, word hi)
#define INLINE static inline __attribute__((always_inline, unused))
