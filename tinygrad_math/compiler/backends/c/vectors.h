/* The widest vectors that the processor has, for reals of BITS bits: loading, storing and packing. */
#pragma STDC FP_CONTRACT ON
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=fast")
#endif

#if BITS == 32
typedef float real;
typedef int lane;
#define PICK_BITS(narrow, wide) narrow
#else
typedef double real;
typedef long long lane;
#define PICK_BITS(narrow, wide) wide
#endif

#if defined(BYTES) /* a test's choice */
#elif defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX__)
#define BYTES 32
#else
#define BYTES 16
#endif
#if BYTES == 64 || defined(__aarch64__) /* 32 registers */
#define WIDE 4
#else
#define WIDE 2
#endif
#define LANES (BYTES * 8 / BITS)

typedef real vector __attribute__((vector_size(BYTES), aligned(sizeof(real)), may_alias));
typedef lane indices __attribute__((vector_size(BYTES)));

#define PAIR(i) (i), (i) + LANES
#if LANES == 2
#define ZIP(i) PAIR(i)
#elif LANES == 4
#define ZIP(i) PAIR(i), PAIR(i + 1)
#elif LANES == 8
#define ZIP(i) PAIR(i), PAIR(i + 1), PAIR(i + 2), PAIR(i + 3)
#else
#define ZIP(i) PAIR(i), PAIR(i + 1), PAIR(i + 2), PAIR(i + 3), \
               PAIR(i + 4), PAIR(i + 5), PAIR(i + 6), PAIR(i + 7)
#endif
#if defined(__clang__)
#define INTERLEAVE(a, b, i) __builtin_shufflevector(a, b, ZIP(i))
#define UNROLLED _Pragma("clang loop unroll(full)") /* given a count, it may act before inlining */
#else
#define INTERLEAVE(a, b, i) __builtin_shuffle(a, b, (indices){ZIP(i)})
#define UNROLLED _Pragma("GCC unroll 16")
#endif

INLINE word least(word a, word b) { return a < b ? a : b; }
INLINE word rounded_up(word n, word unit) { return (n + unit - 1) / unit * unit; }

/* The first n lanes, for 0 < n <= LANES. No memory past them is touched. */
INLINE vector load(const real *p, word n) {
#if defined(__AVX512F__)
  return PICK_BITS(__builtin_ia32_loadups512_mask, __builtin_ia32_loadupd512_mask)(
      p, (vector){0}, (1u << n) - 1);
#else
  if (n == LANES) return *(const vector *)p;
#if defined(__AVX__)
  static const lane edge[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
  indices mask;
  __builtin_memcpy(&mask, edge + 8 - n, BYTES);
  return PICK_BITS(__builtin_ia32_maskloadps256, __builtin_ia32_maskloadpd256)((const void *)p, mask);
#else
  vector v = {0};
  UNROLLED for (int i = 0; i < LANES - 1; i++) if (i < n) v[i] = p[i];
  return v;
#endif
#endif
}

/* For n < LANES: a half, a quarter and so on, since a masked store is slow on some processors. */
INLINE void store_part(real *p, const vector *v, word n) {
  const real *from = (const real *)v;
  UNROLLED for (int size = LANES / 2; size; size /= 2)
    if (n & size) __builtin_memcpy(p, from, size * sizeof(real)), p += size, from += size;
}

/* Copies n elements, and fills up the last vector with zeros. */
INLINE void pack_row(real *to, const real *from, word n) {
  const word full = n / LANES * LANES;
  for (word j = 0; j < full; j += LANES) *(vector *)(to + j) = *(const vector *)(from + j);
  if (full < n) *(vector *)(to + full) = load(from + full, n - full);
}

/* Packs k by n elements of B into rows of `width`, a multiple of LANES, padded with zeros.
   There must be room for k rounded up to a multiple of LANES. */
static void pack(real *to, word width, const real *b, word row, word column, word k, word n) {
  if (column == 1) {
    for (word p = 0; p < k; p++) pack_row(to + p * width, b + p * row, n);
    return;
  }
  for (word j = 0; j < n; j += LANES) {
    const word lanes = least(LANES, n - j);
    if (row == 1) { /* B is a transpose: interleaving log2(LANES) times turns a square */
      for (word p = 0; p < k; p += LANES) {
        vector v[LANES], w[LANES];
        UNROLLED for (int i = 0; i < LANES; i++)
          v[i] = i < lanes ? load(b + (j + i) * column + p, least(LANES, k - p)) : (vector){0};
        UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
          UNROLLED for (int i = 0; i < LANES / 2; i++) {
            w[2 * i] = INTERLEAVE(v[i], v[i + LANES / 2], 0);
            w[2 * i + 1] = INTERLEAVE(v[i], v[i + LANES / 2], LANES / 2);
          }
          UNROLLED for (int i = 0; i < LANES; i++) v[i] = w[i];
        }
        UNROLLED for (int i = 0; i < LANES; i++) *(vector *)(to + (p + i) * width + j) = v[i];
      }
    } else {
      for (word p = 0; p < k; p++)
        for (word i = 0; i < LANES; i++)
          to[p * width + j + i] = i < lanes ? b[p * row + (j + i) * column] : 0;
    }
  }
}
