/* Triangular systems and Cholesky factors that are too large for linalg.c, with the same results.
   It follows vectors.h, for doubles, and matrices.h. Columns are taken a panel at a time. */
enum { PANEL = 2 * LANES, LARGEST = 1024 };
enum { PARTS, ROOM, OPERANDS }; /* the arguments: those of linalg.c come last */
typedef vector panel_row[2];

/* Element (i, k) of a lower triangle is at i / PANEL * panel + i % PANEL * down + k * across. */
typedef struct { const char *at; word panel, down, across; } triangle;

/* Solves for n rows of x in place, four at a time. From row `own`, x is the triangle's next
   rows, so a pivot is the root of what is left there. Returns whether every pivot would do. */
INLINE int substitute(const word BYTES_EACH, triangle a, panel_row *x, word n, word own) {
#define AT(r, k) (BYTES_EACH == 8 ? ((const double *)row[r])[(k) * a.across] \
                                 : ((const float *)row[r])[(k) * a.across])
  for (word i = 0; i < n; i += 4) {
    const char *row[4];
    panel_row sum[4];
    UNROLLED for (int r = 0; r < 4; r++) {
      const word j = least(i + r, n - 1);
      row[r] = a.at + (j / PANEL * a.panel + j % PANEL * a.down) * BYTES_EACH;
      sum[r][0] = x[j][0], sum[r][1] = x[j][1];
    }
    for (word k = 0; k < i; k++)
      UNROLLED for (int r = 0; r < 4; r++) sum[r][0] -= AT(r, k) * x[k][0], sum[r][1] -= AT(r, k) * x[k][1];
    UNROLLED for (int r = 0; r < 4; r++) {
      const word j = i + r;
      if (j >= n) break;
      for (word k = i; k < j; k++) sum[r][0] -= AT(r, k) * x[k][0], sum[r][1] -= AT(r, k) * x[k][1];
      x[j][0] = sum[r][0], x[j][1] = sum[r][1];
      const double pivot = j < own ? AT(r, j) : sqrt(((double *)x[j])[j - own]);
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

static void read_panel(panel_row *x, view from, word rows, word first) {
  FOR(i, 0, rows) FOR(j, 0, PANEL)
    ((double *)x[i])[j] = first + j < from.columns ? get(from, i, first + j) : 0;
}

/* A task is one of PARTS ranges of the columns of one system. An upper one is turned round. */
KERNEL(solve_triangular) {
  const word parts = arguments[PARTS], *operands = arguments + OPERANDS;
  panel_row x[LARGEST] __attribute__((aligned(64)));
  for (word task = lo; task < hi; task++) {
    view out = operand(operands, OUT, task / parts), a = operand(operands, A, task / parts);
    view b = operand(operands, B, task / parts);
    int ok = is_finite(a);
    if (!operands[1])
      out = upside_down(out), b = upside_down(b), a = transposed(upside_down(transposed(upside_down(a))));
    const triangle t = {a.at, PANEL * a.down, a.down, a.across};
    const word n = a.rows, panels = (b.columns + PANEL - 1) / PANEL;
    for (word p = panels * (task % parts) / parts; p < panels * (task % parts + 1) / parts; p++) {
      read_panel(x, b, n, p * PANEL);
      ok = ok && (a.bytes == 8 ? substitute(8, t, x, n, n) : substitute(4, t, x, n, n));
      FOR(i, 0, n) FOR(j, 0, least(PANEL, b.columns - p * PANEL))
        put(out, i, p * PANEL + j, ok ? ((double *)x[i])[j] : NAN);
    }
  }
  return 0;
}

/* The factor's transpose is made in the ROOM, panel by panel. */
KERNEL(cholesky) {
  const word *operands = arguments + OPERANDS;
  for (word index = lo; index < hi; index++) {
    const view out = operand(operands, OUT, index), a = operand(operands, A, index);
    const word n = a.rows;
    const triangle t = {(char *)arguments[ROOM], n * PANEL, 1, PANEL};
    int ok = is_finite(a);
    for (word j = 0; j < n && ok; j += PANEL) {
      panel_row *x = (panel_row *)t.at + j / PANEL * n;
      read_panel(x, transposed(a), least(j + PANEL, n), j);
      ok = substitute(8, t, x, least(j + PANEL, n), j);
    }
    FOR(i, 0, n) {
      const double *row = (const double *)t.at + i / PANEL * t.panel + i % PANEL;
      FOR(k, 0, n) put(out, i, k, !ok ? NAN : k <= i ? row[k * PANEL] : 0);
    }
  }
  return 0;
}
