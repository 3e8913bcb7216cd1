/* A kernel's arguments are an array of pointers and sizes. It does the parts from lo to hi of its
   work, and returns 0, or 1 if a check failed. */
typedef long long word;
#define KERNEL(name) int name(const word *arguments, word lo, word hi)
#define INLINE static inline __attribute__((always_inline, unused))

INLINE void copy(word target, word source, word bytes) {
  if (bytes == 8) __builtin_memcpy((void *)target, (const void *)source, 8);
  else if (bytes == 4) __builtin_memcpy((void *)target, (const void *)source, 4);
  else __builtin_memcpy((void *)target, (const void *)source, bytes);
}
