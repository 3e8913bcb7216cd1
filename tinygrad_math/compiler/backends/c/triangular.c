/* Triangular systems and Cholesky factors that are too large for linalg.c, with the same results.
   It follows vectors.h, for doubles, and matrices.h. Columns are taken a panel at a time. */
enum { PANEL = 2 * LANES, LARGEST = 1024 };
enum { PARTS, ROOM, OPERANDS }; /* the arguments: those of linalg.c come last */
typedef vector panel_row[2];

/* The sums of a[k][r] x[k] over the first n rows, for four r. */
static __attribute__((noinline)) void dots(panel_row *sums, const double *a, panel_row *x, word n) {
  panel_row sum[4] = {0};
  for (word k = 0; k < n; k++, a += PANEL) {
    const volatile vector *row = x[k]; /* or gcc loads it again for each use */
    const vector left = row[0], right = row[1];
    UNROLLED for (int r = 0; r < 4; r++) sum[r][0] += a[r] * left, sum[r][1] += a[r] * right;
  }
  UNROLLED for (int r = 0; r < 4; r++) sums[r][0] = sum[r][0], sums[r][1] = sum[r][1];
}

/* Solves for the rows of x from `top` to `end`. Column j of `strip` is row top + j of a lower
   triangle. If that is x itself, a pivot is the root of what is left there.
   Returns whether every pivot would do. */
static int substitute(panel_row *strip, panel_row *x, word top, word end) {
  for (word i = top; i < end; i += 4) {
    const double *a = (const double *)strip + i - top;
    panel_row sums[4];
    dots(sums, a, x, i);
    UNROLLED for (int r = 0; r < 4; r++, a++) {
      const word j = i + r;
      if (j >= end) break;
      vector left = x[j][0] - sums[r][0], right = x[j][1] - sums[r][1];
      UNROLLED for (int k = 0; k < r; k++)
        left -= a[(i + k) * PANEL] * x[i + k][0], right -= a[(i + k) * PANEL] * x[i + k][1];
      x[j][0] = left, x[j][1] = right;
      const double pivot = strip == x ? sqrt(a[j * PANEL]) : a[j * PANEL];
      if (!(fabs(pivot) > 0)) return 0;
      x[j][0] /= pivot, x[j][1] /= pivot;
    }
  }
  return 1;
}

static int is_finite(view a) {
  const word outer = a.across == 1 ? a.down : a.across, inner = a.across == 1 ? 1 : a.down;
  int finite = 1;
  for (word i = 0; i < a.rows; i++) {
    const view line = {a.at + i * outer * a.bytes, a.bytes, 1, a.rows, 0, inner};
    if (inner == 1 && a.bytes == 4) FOR(j, 0, a.rows) finite &= fabsf(((float *)line.at)[j]) <= FLT_MAX;
    else FOR(j, 0, a.rows) finite &= fabs(get(line, 0, j)) <= DBL_MAX;
  }
  return finite;
}

static view upside_down(view x) {
  x.at += (x.rows - 1) * x.down * x.bytes, x.down = -x.down;
  return x;
}

static view transposed(view x) { return (view){x.at, x.bytes, x.columns, x.rows, x.across, x.down}; }

/* Some rows of the columns from `first` on. Past the last column it has zeros. */
static void read_panel(panel_row *x, view from, word rows, word first) {
  const float *at = (const float *)from.at + first * from.across;
  if (from.bytes == 4 && first + PANEL <= from.columns)
    FOR(i, 0, rows) UNROLLED FOR(j, 0, PANEL) ((double *)x[i])[j] = at[i * from.down + j * from.across];
  else
    FOR(i, 0, rows) FOR(j, 0, PANEL) ((double *)x[i])[j] = first + j < from.columns ? get(from, i, first + j) : 0;
}

/* A task is one of PARTS ranges of the columns of one system. An upper one is turned round.
   As many panels as fit in x share the reading of each strip. */
KERNEL(solve_triangular) {
  const word parts = arguments[PARTS], *operands = arguments + OPERANDS;
  panel_row x[4 * LARGEST / (PANEL > 8 ? 2 : 1)] __attribute__((aligned(64)));
  panel_row strip[LARGEST] __attribute__((aligned(64)));
  for (word task = lo; task < hi; task++) {
    view out = operand(operands, OUT, task / parts), a = operand(operands, A, task / parts);
    view b = operand(operands, B, task / parts);
    int ok = is_finite(a);
    if (!operands[1])
      out = upside_down(out), b = upside_down(b), a = transposed(upside_down(transposed(upside_down(a))));
    const word n = a.rows, panels = (b.columns + PANEL - 1) / PANEL, fit = sizeof x / sizeof *x / n;
    const word last = panels * (task % parts + 1) / parts;
    for (word first = panels * (task % parts) / parts; first < last; first += fit) {
      const word count = least(fit, last - first);
      FOR(p, 0, count) read_panel(x + p * n, b, n, (first + p) * PANEL);
      for (word top = 0; top < n && ok; top += PANEL) {
        read_panel(strip, transposed(a), least(top + PANEL, n), top);
        FOR(p, 0, count) ok &= substitute(strip, x + p * n, top, least(top + PANEL, n));
      }
      FOR(p, 0, count) FOR(i, 0, n) FOR(j, 0, least(PANEL, b.columns - (first + p) * PANEL))
        put(out, i, (first + p) * PANEL + j, ok ? ((double *)x[p * n + i])[j] : NAN);
    }
  }
  return 0;
}

/* The factor's transpose is made in the ROOM, panel by panel. Each is a strip for the later ones. */
KERNEL(cholesky) {
  const word *operands = arguments + OPERANDS;
  panel_row *room = (panel_row *)arguments[ROOM];
  for (word index = lo; index < hi; index++) {
    const view out = operand(operands, OUT, index), a = operand(operands, A, index);
    const word n = a.rows;
    int ok = is_finite(a);
    for (word j = 0; j < n && ok; j += PANEL) {
      panel_row *x = room + j / PANEL * n;
      read_panel(x, transposed(a), least(j + PANEL, n), j);
      for (word top = 0; top <= j; top += PANEL)
        ok &= substitute(room + top / PANEL * n, x, top, least(top + PANEL, n));
    }
    FOR(i, 0, n) {
      const double *row = (const double *)room[i / PANEL * n] + i % PANEL;
      FOR(k, 0, n) put(out, i, k, !ok ? NAN : k <= i ? row[k * PANEL] : 0);
    }
  }
  return 0;
}
