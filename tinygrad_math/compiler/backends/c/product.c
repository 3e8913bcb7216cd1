/* C = A B, for a batch of A (m by k) and B (k by n). It follows product.h.

   A's element is at rows[i] + depth[p], from two tables, so A can be the windows of an image.
   A tile of C stays in registers while a panel of B, a few vectors wide, streams past it from the
   first cache. The band of A that meets each panel stays in the second.

   A is cut into regions, of which padding.py finds those that are only zeros. They are left out
   wherever B is finite, since 0 times a NaN or an infinity is not 0. */
enum { PANEL = WIDE * LANES, DEPTH = BYTES == 64 ? 128 : 256, BAND = BITS == 32 ? 264 : 120 };
enum { WIDEST = WIDE == 2 ? 3 * LANES : PANEL }; /* of the last panel: one vector alone is slow */

typedef struct {
  const real *a, *b;
  real *c;
  const word *rows, *depth, *c_rows;
  word b_row, k, last; /* `last` lanes of the last vector are in C */
  int adds, is_zero;
} block;

typedef struct { word top, bottom, start, end, is_zero; } region; /* a list ends with an `end` of 0 */

static __attribute__((noinline)) void store_edge(
    real *c, const word *c_rows, vector *edge, int rows, word lanes, int adds) {
  for (int r = 0; r < rows; r++) {
    if (adds) edge[r] += load(c + c_rows[r], lanes);
    store_part(c + c_rows[r], edge + r, lanes);
  }
}

/* ROWS by VECTORS of C from row i. Rows from m on repeat the last one, and are not stored. */
INLINE void tile(const int ROWS, const int VECTORS, const block *x, word i, word m) {
  vector sum[8][4];
  const real *a[8], *b = x->b;
  UNROLLED for (int r = 0; r < ROWS; r++) {
    a[r] = x->a + x->rows[least(i + r, m - 1)];
    __asm__("" : "+r"(a[r])); /* so that each row keeps a register, and needs no addition below */
    UNROLLED for (int v = 0; v < VECTORS; v++) sum[r][v] = (vector){0};
  }
  const word b_row = x->b_row, last = x->last, *c_rows = x->c_rows + i;
  real *c = x->c;
  UNROLLED for (int r = 0; r < ROWS; r++) __builtin_prefetch(c + x->c_rows[least(i + r, m - 1)], 1);
  const word *p = x->depth, *end = p + x->k;
  do {
    vector of_b[4]; /* without `volatile`, gcc may load it again for each use */
    UNROLLED for (int v = 0; v < VECTORS; v++) of_b[v] = ((const volatile vector *)b)[v];
    UNROLLED for (int r = 0; r < ROWS; r++) {
      UNROLLED for (int v = 0; v < VECTORS; v++) sum[r][v] += a[r][*p] * of_b[v];
#if defined(__clang__) && defined(__AVX__) /* or it loads the next row early, and runs out of registers */
      if (VECTORS == 3 && r < ROWS - 1) __asm__("" : "+r"(a[r + 1]) : "x"(sum[r][0]), "x"(sum[r][1]), "x"(sum[r][2]));
#endif
    }
    b += b_row;
  } while (++p < end);
  const int adds = x->adds, rows = least(ROWS, m - i);
  vector edge[8];
  UNROLLED for (int r = 0; r < ROWS; r++) {
    if (r >= rows) continue;
    vector *row = (vector *)(c + c_rows[r]);
    UNROLLED for (int v = 0; v < VECTORS; v++) {
      if (v == VECTORS - 1 && last < LANES) edge[r] = sum[r][v];
      else if (adds) row[v] += sum[r][v];
      else row[v] = sum[r][v];
    }
  }
  if (last < LANES) store_edge(c + (VECTORS - 1) * LANES, c_rows, edge, rows, last, adds);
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
#else
TILE(4, 3)
#endif

/* m rows of a panel that is n wide. */
static void panel(block x, word m, word n) {
  word vectors = (n + LANES - 1) / LANES, i = 0;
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
#else
  for (; vectors == 3 && i < m; i += 4) tile_4_3(&x, i, m);
#endif
  if (vectors)
    for (; i < m; i += 8) tile_8_1(&x, i, m);
}

INLINE int is_finite(const real *b, word b_row, word k, word n) {
  indices bits = {0}; /* those of b - b, which is 0 or NaN */
  for (word p = 0; p < k; p++, b += b_row)
    for (word j = 0; j < n; j += LANES) bits |= (indices)(*(const vector *)(b + j) - *(const vector *)(b + j));
  lane any = 0;
  for (int i = 0; i < LANES; i++) any |= bits[i];
  return !any;
}

/* The block's m rows of A, with the columns of B from j to `end`. Its terms start at p. */
static void band(const word *arguments, block x, word p, word m, word j, word end) {
  const word b_row = arguments[B_ROW], b_column = arguments[B_COLUMN];
  const int in_order = b_column == 1 && (x.k * b_row <= DEPTH * PANEL || m <= 12);
  const word *order = (const word *)arguments[B_ORDER];
  const real *b = x.b + (order ? 0 : p * b_row), *all = (const real *)arguments[PACKED_B];
  real packed[DEPTH * WIDEST] __attribute__((aligned(64)));
  x.c += j;
  for (word width; j < end; j += width, x.c += width) {
    width = end - j <= WIDEST && !all ? end - j : least(PANEL, end - j);
    const word padded = rounded_up(width, LANES);
    if (all) {
      x.b = all + j * rounded_up(arguments[K], LANES) + p * PANEL, x.b_row = PANEL;
    } else if (order) {
      for (word q = 0; q < x.k; q++) pack_row(packed + q * padded, b + order[p + q] * b_row + j, width);
      x.b = packed, x.b_row = padded;
    } else if (in_order && width == padded) {
      x.b = b + j, x.b_row = b_row;
    } else {
      pack(packed, padded, b + j * b_column, b_row, b_column, x.k, width);
      x.b = packed, x.b_row = padded;
    }
    block needed = x;
    if (x.is_zero && is_finite(x.b, x.b_row, x.k, width)) {
      if (x.adds) continue;
      needed.k = 1; /* C has yet to be written, and one term is enough to make it 0 */
    }
    panel(needed, m, width);
  }
}

/* The same, from a copy of A in strips of LANES rows. Far-apart rows would evict each other. */
static __attribute__((noinline)) void packed_band(
    const word *arguments, block x, word p, word m, word j, word end) {
  real packed[(BAND + LANES) * DEPTH] __attribute__((aligned(64)));
  word rows[BAND], depth[DEPTH];
  const real *a = x.a + x.rows[0] + x.depth[0];
  const word a_row = arguments[A_ROW], strip = rounded_up(x.k, LANES) * LANES;
  for (word i = 0; i < m; i += LANES)
    pack(packed + i / LANES * strip, LANES, a + i * a_row, arguments[A_COLUMN], a_row, x.k,
         least(LANES, m - i));
  for (word i = 0; i < m; i++) rows[i] = i / LANES * strip + i % LANES;
  for (word q = 0; q < x.k; q++) depth[q] = q * LANES;
  x.a = packed, x.rows = rows, x.depth = depth;
  band(arguments, x, p, m, j, end);
}

/* The size of equal parts of n that are at most `most`, which is a multiple of `unit`. */
INLINE word part(word n, word most, word unit) {
  if (n <= most) return n;
  const word parts = (n + most - 1) / most;
  return rounded_up((n + parts - 1) / parts, unit);
}

/* A task is one of BANDS ranges of rows, and one of STRIPS ranges of panels, of one product. */
KERNEL(product) {
  const word m = arguments[M], k = arguments[K], n = arguments[N];
  const word bands = arguments[BANDS], strips = arguments[STRIPS], panels = (n + PANEL - 1) / PANEL;
  /* A few rows cannot hide the wait for memory, which is shortest along a few long rows of B. */
  const int streams = m <= 12 && arguments[B_COLUMN] == 1 && k * n > 1 << 16;
  /* If each term of A is in a cache line of its own, fewer fit. The next rows share those lines. */
  const word deepest = streams ? 16 : arguments[IS_STREWN] ? 96 : DEPTH;
  const word tallest = arguments[IS_STREWN] ? 8 * BAND : BAND;
  for (word task = lo; task < hi; task++) {
    word batch = task, top = 0, bottom = m, left = 0, right = n;
    if (bands * strips > 1) {
      const word row = task / strips % bands, column = task % strips;
      batch = task / strips / bands;
      top = rounded_up(m * row / bands, 4), bottom = least(m, rounded_up(m * (row + 1) / bands, 4));
      left = panels * column / strips * PANEL, right = least(n, panels * (column + 1) / strips * PANEL);
    }
    for (const region *r = (const region *)arguments[REGIONS]; r->end && left < right; r++) {
      const word first = top > r->top ? top : r->top, end = least(bottom, r->bottom);
      const word height = part(end - first, tallest, 24), depth = part(r->end - r->start, deepest, LANES);
      for (word i = first; i < end; i += height)
        for (word p = r->start; p < r->end; p += depth) {
          const block x = {
              .a = (const real *)arguments[A] + ((const word *)arguments[A_BATCH])[batch],
              .b = (const real *)arguments[B] + ((const word *)arguments[B_BATCH])[batch],
              .c = (real *)arguments[C] + batch * m * n,
              .rows = (const word *)arguments[A_ROWS] + i, .depth = (const word *)arguments[A_DEPTH] + p,
              .c_rows = (const word *)arguments[C_ROWS] + i,
              .k = least(depth, r->end - p), .adds = p > 0, .is_zero = r->is_zero};
          (arguments[A_ROW] ? packed_band : band)(arguments, x, p, least(height, end - i), left, right);
        }
    }
  }
  return 0;
}

/* Fills PACKED_B, for a loop whose steps all multiply by one B. */
KERNEL(pack_all) {
  const word k = arguments[K], n = arguments[N], column = arguments[B_COLUMN];
  for (word j = 0; j < n; j += PANEL)
    pack((real *)arguments[PACKED_B] + j * rounded_up(k, LANES), PANEL,
         (const real *)arguments[B] + j * column, arguments[B_ROW], column, k, least(PANEL, n - j));
  return 0;
}
