/* C = A B, for a batch of strided A (m by k) and B (k by n), and C in order.

   A tile of C stays in registers while a panel of B, a few vectors wide, streams past it. A panel
   is first packed into order, unless B is small and in order already. */
#pragma STDC FP_CONTRACT ON
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=fast")
#endif

#if BITS == 32
typedef float real;
typedef int lane;
#else
typedef double real;
typedef long long lane;
#endif

#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX__)
#define BYTES 32
#else
#define BYTES 16
#endif
#if defined(__AVX512F__) || defined(__aarch64__) /* 32 registers */
#define WIDE 4
#else
#define WIDE 2
#endif
#define LANES (BYTES * 8 / BITS)
enum { PANEL = WIDE * LANES, DEPTH = 128 };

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
#else
#define INTERLEAVE(a, b, i) __builtin_shuffle(a, b, (indices){ZIP(i)})
#endif
#define UNROLLED _Pragma("GCC unroll 16")

INLINE word least(word a, word b) { return a < b ? a : b; }

/* The first n lanes, for 0 < n <= LANES. No memory past them is touched. */
#if defined(__AVX512F__)
#if BITS == 32
#define MASKED(verb) __builtin_ia32_##verb##ups512_mask
#else
#define MASKED(verb) __builtin_ia32_##verb##upd512_mask
#endif
INLINE vector load(const real *p, word n) {
  return MASKED(load)(p, (vector){0}, (1u << n) - 1);
}
INLINE void store(real *p, vector v, word n) { MASKED(store)(p, v, (1u << n) - 1); }
#else
static __attribute__((noinline)) vector load_part(const real *p, word n) {
  real lanes[LANES] = {0};
  UNROLLED for (int i = 0; i < LANES; i++) if (i < n) lanes[i] = p[i];
  return *(vector *)lanes;
}
static __attribute__((noinline)) void store_part(real *p, vector v, word n) {
  UNROLLED for (int i = 0; i < LANES; i++) if (i < n) p[i] = v[i];
}
INLINE vector load(const real *p, word n) {
  return n == LANES ? *(const vector *)p : load_part(p, n);
}
INLINE void store(real *p, vector v, word n) {
  if (n == LANES) *(vector *)p = v; else store_part(p, v, n);
}
#endif

/* Packs k by n elements of B into rows of `width`, a multiple of LANES, padded with zeros. */
static void pack(real *to, word width, const real *b, word row, word column, word k, word n) {
  for (word j = 0; j < n; j += LANES) {
    const word lanes = least(LANES, n - j);
    if (column == 1) {
      for (word p = 0; p < k; p++) *(vector *)(to + p * width + j) = load(b + p * row + j, lanes);
    } else if (row == 1) { /* B is a transpose: interleaving log2(LANES) times turns a square */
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

typedef struct {
  const real *a, *b;
  real *c;
  word a_row, a_column, b_row, c_row, k, last; /* `last` lanes of the last vector are in C */
  int adds;
} block;

/* ROWS by VECTORS of C from row i. Rows from m on repeat the last one, and are not stored. */
INLINE void tile(const int ROWS, const int VECTORS, const block *x, word i, word m) {
  vector sum[8][WIDE];
  const real *a[8], *b = x->b;
  UNROLLED for (int r = 0; r < ROWS; r++) {
    a[r] = x->a + least(i + r, m - 1) * x->a_row;
    UNROLLED for (int v = 0; v < VECTORS; v++) sum[r][v] = (vector){0};
  }
  const word a_column = x->a_column, b_row = x->b_row, c_row = x->c_row, last = x->last;
  for (word left = x->k, p = 0; left; left--, p += a_column, b += b_row) {
    UNROLLED for (int r = 0; r < ROWS; r++) {
      UNROLLED for (int v = 0; v < VECTORS; v++) sum[r][v] += a[r][p] * ((const vector *)b)[v];
    }
  }
  real *c = x->c + i * c_row;
  const int adds = x->adds;
  UNROLLED for (int r = 0; r < ROWS; r++, c += c_row) {
    if (i + r >= m) break;
    if (adds) {
      UNROLLED for (int v = 0; v < VECTORS - 1; v++) sum[r][v] += ((vector *)c)[v];
      sum[r][VECTORS - 1] += load(c + (VECTORS - 1) * LANES, last);
    }
    UNROLLED for (int v = 0; v < VECTORS - 1; v++) ((vector *)c)[v] = sum[r][v];
    store(c + (VECTORS - 1) * LANES, sum[r][VECTORS - 1], last);
  }
}

#define TILE(ROWS, VECTORS) \
  static __attribute__((noinline)) void tile_##ROWS##_##VECTORS(const block *x, word i, word m) { \
    tile(ROWS, VECTORS, x, i, m); \
  }
TILE(8, 1)
TILE(6, WIDE)
TILE(4, WIDE)
#if WIDE == 4
TILE(8, 2)
#endif

/* Rows i to m of a panel that is n wide. */
static void panel(block x, word i, word m, word n) {
  word vectors = (n + LANES - 1) / LANES;
  const word last = n - (vectors - 1) * LANES;
  x.last = last;
  if (vectors == WIDE) {
    for (; m - i > 8 || m - i == 5 || m - i == 6; i += 6) tile_6_WIDE(&x, i, m);
    for (; i < m; i += 4) tile_4_WIDE(&x, i, m);
    return;
  }
#if WIDE == 4
  if (vectors >= 2) {
    x.last = vectors == 2 ? last : LANES;
    for (word r = i; r < m; r += 8) tile_8_2(&x, r, m);
    vectors -= 2, x.b += 2 * LANES, x.c += 2 * LANES, x.last = last;
  }
#endif
  if (vectors)
    for (; i < m; i += 8) tile_8_1(&x, i, m);
}

/* The work is cut into panels, and those into bands of rows if threads would otherwise idle. */
KERNEL(product) {
  const word count = arguments[3], m = arguments[4], k = arguments[5], n = arguments[6], extent = arguments[13];
  const word *a = arguments + 7, *b = arguments + 10; /* strides: of the batch, a row and a column */
  const word panels = (n + PANEL - 1) / PANEL;
  word bands = 1, rows = m, first = 0, end = count * panels;
  if (extent > 1) {
    bands = least((m + 47) / 48, (extent / 4 + end - 1) / end);
    rows = ((m + bands - 1) / bands + 7) / 8 * 8;
    first = end * bands * lo / extent, end = end * bands * hi / extent;
  }
  const int in_order = b[2] == 1 && (b[1] <= PANEL || rows <= 12);
  real packed[DEPTH * PANEL] __attribute__((aligned(64)));
  for (word task = first; task < end; task++) {
    word batch = 0, j = 0, i = 0;
    if (task) batch = task / bands / panels, j = task / bands % panels * PANEL, i = task % bands * rows;
    const word width = least(PANEL, n - j), padded = (width + LANES - 1) / LANES * LANES;
    for (word p = 0; p < k && i < m; p += DEPTH) {
      block x = {
          .a = (const real *)arguments[0] + batch * a[0] + p * a[2],
          .b = (const real *)arguments[1] + batch * b[0] + p * b[1] + j * b[2],
          .c = (real *)arguments[2] + batch * m * n + j,
          .a_row = a[1], .a_column = a[2], .b_row = b[1], .c_row = n,
          .k = least(DEPTH, k - p), .adds = p > 0};
      if (!in_order || width != padded) {
        pack(packed, padded, x.b, b[1], b[2], x.k, width);
        x.b = packed, x.b_row = padded;
      }
      panel(x, i, least(m, i + rows), width);
    }
  }
  return 0;
}
