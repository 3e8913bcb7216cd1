/* Products with one row of A, which follow vectors.h and product.h.

   B is read only once and so is not worth packing. A task is then one of STRIPS
   ranges of columns, which start at whole vectors so that each column's code is always the same. */
INLINE word strip_start(const word *arguments, word strip) {
  return least(arguments[N], rounded_up(arguments[N] * strip / arguments[STRIPS], LANES));
}

/* For a B that is transposed. */
KERNEL(dots) {
  const word k = arguments[K], n = arguments[N], strips = arguments[STRIPS];
  for (word task = lo; task < hi; task++) {
    const word batch = task / strips, end = strip_start(arguments, task % strips + 1);
    const real *a = (const real *)arguments[A] + ((const word *)arguments[A_BATCH])[batch];
    const real *b = (const real *)arguments[B] + ((const word *)arguments[B_BATCH])[batch];
    for (word j = strip_start(arguments, task % strips); j < end; j += 4) {
      vector sum[4] = {{0}};
      const real *column[4];
      UNROLLED for (int r = 0; r < 4; r++) column[r] = b + least(j + r, end - 1) * arguments[B_COLUMN];
      for (word p = 0; p < k; p += LANES) {
        const word lanes = least(LANES, k - p);
        const vector x = load(a + p, lanes);
        UNROLLED for (int r = 0; r < 4; r++) sum[r] += x * load(column[r] + p, lanes);
      }
      for (int r = 0; r < least(4, end - j); r++) {
        real total = 0;
        UNROLLED for (int i = 0; i < LANES; i++) total += sum[r][i];
        ((real *)arguments[C])[batch * n + j + r] = total;
      }
    }
  }
  return 0;
}

/* For a B that is in order, whose rows are added up eight at a time. */
KERNEL(row_sums) {
  const word k = arguments[K], n = arguments[N], strips = arguments[STRIPS], b_row = arguments[B_ROW];
  for (word task = lo; task < hi; task++) {
    const word batch = task / strips, start = strip_start(arguments, task % strips);
    const word width = strip_start(arguments, task % strips + 1) - start, full = width / LANES * LANES;
    const real *a = (const real *)arguments[A] + ((const word *)arguments[A_BATCH])[batch];
    const real *b = (const real *)arguments[B] + ((const word *)arguments[B_BATCH])[batch] + start;
    real *c = (real *)arguments[C] + batch * n + start;
    __builtin_memset(c, 0, width * sizeof(real));
    for (word p = 0; p < k; p += 8) {
      const int count = least(8, k - p);
      const real *rows = b + p * b_row;
#define ADD_ROWS(sum, lanes) \
  UNROLLED for (int r = 0; r < 8; r++) if (r < count) sum += a[p + r] * load(rows + r * b_row + j, lanes)
      word j = 0;
      for (; j < full; j += LANES) {
        vector sum = *(vector *)(c + j);
        ADD_ROWS(sum, LANES);
        *(vector *)(c + j) = sum;
      }
      if (j == width) continue;
      vector sum = load(c + j, width - j);
      ADD_ROWS(sum, width - j);
      store_part(c + j, &sum, width - j);
    }
  }
  return 0;
}
