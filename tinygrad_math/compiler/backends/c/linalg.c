/* The matrix primitives for small matrices, with the results of autodiff/ops/lapack.py.

   Each matrix is copied onto the stack as doubles, and worked on there. One that has no result, or
   is not finite, gives NaN throughout. It follows matrices.h. */

#ifndef SIDE
#define SIDE 32
#endif
enum { SWEEPS = 40 };
typedef double row[SIDE];
typedef row matrix[SIDE];
typedef struct { const word *arguments; word index; int m, n, setting; view out; } task;

#define SWAP(x, y) do { const double kept = x; x = y, y = kept; } while (0)

/* Moving matrices in and out */

static void put_rows(view out, int first, int count, row *x) {
  FOR(i, 0, count) FOR(j, 0, out.columns) put(out, first + i, j, x[i][j]);
}

/* Runs a function, which returns whether there is a result, on each matrix of the batch. */
static int each(const word *arguments, int function(task, matrix)) {
  word count = 1;
  FOR(i, 0, arguments[2] - 2) count *= arguments[4 + i];
  for (word index = 0; index < count; index++) {
    const view in = operand(arguments, A, index), out = operand(arguments, OUT, index);
    matrix a;
    int finite = 1;
    FOR(i, 0, in.rows) FOR(j, 0, in.columns) finite &= fabs(a[i][j] = get(in, i, j)) <= DBL_MAX;
    if (!finite || !function((task){arguments, index, in.rows, in.columns, arguments[1], out}, a))
      FOR(i, 0, out.rows) FOR(j, 0, out.columns) put(out, i, j, NAN);
  }
  return 0;
}

#define PRIMITIVE(name) \
  static int one_##name(task t, matrix a); \
  KERNEL(name) { return each(arguments, one_##name); } \
  static int one_##name(task t, matrix a)

/* Rows and products */

static void add_row(double *restrict to, double factor, const double *restrict from, int n) {
  FOR(j, 0, n) to[j] += factor * from[j];
}

static void identity(matrix x, int n) { FOR(i, 0, n) FOR(j, 0, n) x[i][j] = i == j; }

static void copy_matrix(matrix to, matrix from, int n) { FOR(i, 0, n) FOR(j, 0, n) to[i][j] = from[i][j]; }

static void multiply(matrix c, matrix a, matrix b, int n) {
  FOR(i, 0, n) {
    FOR(j, 0, n) c[i][j] = 0;
    FOR(k, 0, n) add_row(c[i], a[i][k], b[k], n);
  }
}

/* Divides by a power of two, so that no square leaves the range, and returns that power. */
static double normalise(matrix a, int m, int n) {
  double top = DBL_MIN;
  FOR(i, 0, m) FOR(j, 0, n) if (fabs(a[i][j]) > top) top = fabs(a[i][j]);
  const double scale = ldexp(1, ilogb(top));
  FOR(i, 0, m) FOR(j, 0, n) a[i][j] /= scale;
  return scale;
}

/* Elimination */

/* Leaves U and, below it, L in a, for a's rows in this `order`. Returns the sign of the order. */
static int factorise(matrix a, int n, int *order) {
  int sign = 1;
  FOR(i, 0, n) order[i] = i;
  FOR(k, 0, n) {
    int p = k;
    FOR(i, k + 1, n) if (fabs(a[i][k]) > fabs(a[p][k])) p = i;
    if (p != k) {
      FOR(j, 0, n) SWAP(a[k][j], a[p][j]);
      SWAP(order[k], order[p]);
      sign = -sign;
    }
    if (a[k][k] != 0)
      FOR(i, k + 1, n) add_row(a[i] + k + 1, -(a[i][k] /= a[k][k]), a[k] + k + 1, n - k - 1);
  }
  return sign;
}

/* Solves for the `width` columns of x in place, with one triangle of a. */
static void substitute(matrix a, matrix x, int n, int width, int lower, int unit_diagonal) {
  FOR(step, 0, n) {
    const int i = lower ? step : n - 1 - step;
    FOR(k, lower ? 0 : i + 1, lower ? i : n) add_row(x[i], -a[i][k], x[k], width);
    if (!unit_diagonal) FOR(j, 0, width) x[i][j] /= a[i][i];
  }
}

/* Whether column j of x is not 0, and yet a sends it to what rounding could make of 0. */
static int is_null(view a, matrix x, int j, view b, word column) {
  int nonzero = 0;
  FOR(i, 0, a.rows) {
    double terms = 0;
    FOR(k, 0, a.rows) terms += fabs(get(a, i, k) * x[k][j]);
    if (!(fabs(get(b, i, column)) <= 16 * DBL_EPSILON * terms)) return 0;
    nonzero |= x[i][j] != 0;
  }
  return nonzero;
}

/* With the `order` of a factorised matrix, or with none for a triangular one. */
static int solve_columns(task t, matrix a, const int *order) {
  const view b = operand(t.arguments, B, t.index), whole = operand(t.arguments, A, t.index);
  FOR(i, 0, t.n) if (a[i][i] == 0) return 0;
  for (word first = 0; first < b.columns; first += SIDE) {
    const int width = b.columns - first < SIDE ? b.columns - first : SIDE;
    matrix x;
    FOR(i, 0, t.n) FOR(j, 0, width) x[i][j] = get(b, order ? order[i] : i, first + j);
    if (order) substitute(a, x, t.n, width, 1, 1);
    substitute(a, x, t.n, width, t.setting, 0);
    if (order) FOR(j, 0, width) if (is_null(whole, x, j, b, first + j)) return 0;
    FOR(i, 0, t.n) FOR(j, 0, width) put(t.out, i, first + j, x[i][j]);
  }
  return 1;
}

PRIMITIVE(solve) {
  int order[SIDE];
  factorise(a, t.n, order);
  return solve_columns(t, a, order);
}

PRIMITIVE(solve_triangular) { return solve_columns(t, a, 0); }

PRIMITIVE(cholesky) {
  FOR(k, 0, t.n) { /* the rows of the upper factor */
    FOR(i, 0, k) add_row(a[k] + k, -a[i][k], a[i] + k, t.n - k);
    if (!(a[k][k] > 0)) return 0;
    const double root = a[k][k] = sqrt(a[k][k]);
    FOR(j, k + 1, t.n) a[k][j] /= root;
    FOR(j, 0, t.n) put(t.out, j, k, j < k ? 0 : a[k][j]);
  }
  return 1;
}

/* The determinant is the result times 2^exponent, so that it cannot leave the range on the way. */
static double determinant(matrix a, int n, int *exponent) {
  int order[SIDE], part;
  double fraction = factorise(a, n, order);
  *exponent = 0;
  FOR(i, 0, n) fraction *= frexp(a[i][i], &part), *exponent += part;
  return fraction;
}

PRIMITIVE(det) {
  int exponent;
  const double fraction = determinant(a, t.n, &exponent);
  put(t.out, 0, 0, fraction == 0 ? 0 : ldexp(fraction, exponent));
  return 1;
}

PRIMITIVE(slogdet) {
  int exponent;
  const double fraction = determinant(a, t.n, &exponent);
  put(t.out, 0, 0, (fraction > 0) - (fraction < 0));
  put(t.out, 0, 1, log(2 * fabs(fraction)) + (exponent - 1) * log(2));
  return 1;
}

/* The adjugate is that of U times the inverse of L. U's is found by back substitution with every
   division multiplied out, so a zero pivot does no harm. */
PRIMITIVE(cofactors) {
  int order[SIDE];
  const int n = t.n, sign = factorise(a, n, order);
  matrix of_u, inverse, adjugate;
  identity(of_u, n), identity(inverse, n);
  FOR(j, 0, n) {
    BACK(i, j) for (int k = j; k > i; k--) of_u[i][j] = of_u[i][j] * a[k][k] - a[i][k] * of_u[k][j];
    double outside = sign; /* the product of the pivots before i and after j */
    FOR(k, j + 1, n) outside *= a[k][k];
    FOR(i, 0, j + 1) of_u[i][j] *= outside, outside *= a[i][i];
  }
  substitute(a, inverse, n, n, 1, 1);
  multiply(adjugate, of_u, inverse, n);
  FOR(i, 0, n) FOR(j, 0, n) put(t.out, order[i], j, adjugate[j][i]);
  return 1;
}

PRIMITIVE(expm) {
  const int n = t.n;
  matrix powers[6], sum, product;
  identity(powers[0], n), copy_matrix(powers[1], a, n);
  FOR(p, 2, 6) multiply(powers[p], powers[p - 1], a, n);
  double size = 0, terms[20] = {1};
  FOR(p, 4, 6) {
    double top = 0;
    FOR(i, 0, n) {
      double total = 0;
      FOR(j, 0, n) total += fabs(powers[p][i][j]);
      if (!(total <= DBL_MAX)) return 0;
      top = fmax(top, total);
    }
    size = fmax(size, pow(top, 1. / p));
  }
  const int squarings = size < 1 ? 0 : ilogb(size) + 1;
  FOR(p, 1, 6) {
    const double scale = ldexp(1, -p * squarings);
    FOR(i, 0, n) FOR(j, 0, n) powers[p][i][j] *= scale;
  }
  FOR(p, 1, 20) terms[p] = terms[p - 1] / p;
  FOR(i, 0, n) FOR(j, 0, n) sum[i][j] = 0;
  BACK(block, 4) {
    BACK(p, 5) FOR(i, 0, n) add_row(sum[i], terms[5 * block + p], powers[p][i], n);
    if (block) multiply(product, sum, powers[5], n), copy_matrix(sum, product, n);
  }
  FOR(k, 0, squarings) multiply(product, sum, sum, n), copy_matrix(sum, product, n);
  put_rows(t.out, 0, n, sum);
  return 1;
}

/* Reflections */

/* Subtracts tau v v' x from the columns of x from `first` on, where v is 0 above row k. */
static void reflect(matrix x, int m, int n, int first, int k, const double *v, double tau) {
  row along = {0};
  FOR(i, k, m) add_row(along, v[i], x[i] + first, n - first);
  FOR(i, k, m) add_row(x[i] + first, -tau * v[i], along, n - first);
}

/* Householder's QR, with LAPACK's signs. It leaves R in a. */
static void triangularise(matrix a, matrix q, int m, int n) {
  matrix v;
  row tau;
  FOR(k, 0, n) {
    double below = 0;
    FOR(i, k + 1, m) below = hypot(below, a[i][k]);
    const double head = a[k][k], beta = below == 0 ? head : -copysign(hypot(head, below), head);
    tau[k] = below == 0 ? 0 : (beta - head) / beta;
    v[k][k] = 1, a[k][k] = beta;
    FOR(i, k + 1, m) v[k][i] = below == 0 ? 0 : a[i][k] / (head - beta), a[i][k] = 0;
    reflect(a, m, n, k + 1, k, v[k], tau[k]);
  }
  identity(q, m);
  BACK(k, n) reflect(q, m, n, k, k, v[k], tau[k]);
}

PRIMITIVE(qr) {
  matrix q;
  triangularise(a, q, t.m, t.n);
  put_rows(t.out, 0, t.m, q), put_rows(t.out, t.m, t.n, a);
  return 1;
}

/* Jacobi's rotations. Vectors are kept as rows. */

typedef struct { double c, s, t; } rotation; /* the cosine, sine and tangent */

/* The smaller rotation that makes [[p, r], [r, q]] diagonal. */
static rotation diagonalising(double p, double q, double r) {
  const double z = (q - p) / (2 * r);
  const double t = fabs(z) > 1e9 ? 0.5 / z : copysign(1, z) / (fabs(z) + sqrt(1 + z * z));
  const double c = 1 / sqrt(1 + t * t);
  return (rotation){c, c * t, t};
}

static void rotate(double *restrict x, double *restrict y, int n, rotation r) {
  FOR(j, 0, n) {
    const double first = x[j];
    x[j] = r.c * first - r.s * y[j], y[j] = r.s * first + r.c * y[j];
  }
}

static double dot(const double *x, const double *y, int n) {
  double sum = 0;
  FOR(j, 0, n) sum += x[j] * y[j];
  return sum;
}

/* The indices that put the values in rising order. */
static void rank(const double *values, int n, int *order) {
  FOR(i, 0, n) order[i] = i;
  FOR(i, 0, n) {
    int least = i;
    FOR(j, i + 1, n) if (values[order[j]] < values[order[least]]) least = j;
    SWAP(order[i], order[least]);
  }
}

PRIMITIVE(eigh) {
  const int n = t.n;
  const double scale = normalise(a, n, n);
  matrix v;
  identity(v, n);
  for (int sweep = 0, changed = 1; changed && sweep < SWEEPS; sweep++) {
    changed = 0;
    FOR(i, 0, n) FOR(j, i + 1, n) {
      const double p = a[i][i], q = a[j][j], r = a[i][j];
      if (r * r <= DBL_EPSILON * DBL_EPSILON / 4 * fabs(p * q)) continue;
      const rotation turn = diagonalising(p, q, r);
      rotate(a[i], a[j], n, turn);
      if (t.setting) rotate(v[i], v[j], n, turn);
      a[i][i] = p - turn.t * r, a[j][j] = q + turn.t * r, a[i][j] = a[j][i] = 0;
      FOR(k, 0, n) a[k][i] = a[i][k], a[k][j] = a[j][k];
      changed = 1;
    }
  }
  row w = {0};
  int order[SIDE];
  FOR(i, 0, n) w[i] = a[i][i] * scale;
  rank(w, n, order);
  FOR(j, 0, n) put(t.out, 0, j, w[order[j]]);
  if (t.setting) FOR(i, 0, n) FOR(j, 0, n) put(t.out, 1 + i, j, v[order[j]][i]);
  return 1;
}

/* Rotates pairs of a's columns until all are orthogonal, which makes them U diag(s). Then QR finds
   a U that is orthonormal even where s is 0. */
PRIMITIVE(svd) {
  const int m = t.m, n = t.n;
  const double scale = normalise(a, m, n);
  matrix columns, v, u;
  FOR(i, 0, m) FOR(j, 0, n) columns[j][i] = a[i][j];
  identity(v, n);
  row squares;
  for (int sweep = 0, changed = 1; changed && sweep < SWEEPS; sweep++) {
    changed = 0;
    FOR(i, 0, n) squares[i] = dot(columns[i], columns[i], m);
    FOR(i, 0, n) FOR(j, i + 1, n) {
      const double p = squares[i], q = squares[j], r = dot(columns[i], columns[j], m);
      if (r * r <= DBL_EPSILON * DBL_EPSILON * fabs(p * q)) continue;
      const rotation turn = diagonalising(p, q, r);
      rotate(columns[i], columns[j], m, turn);
      if (t.setting) rotate(v[i], v[j], n, turn);
      squares[i] -= turn.t * r, squares[j] += turn.t * r;
      changed = 1;
    }
  }
  row minus_s = {0};
  int order[SIDE];
  FOR(j, 0, n) FOR(i, 0, m) minus_s[j] = -hypot(minus_s[j], columns[j][i]);
  rank(minus_s, n, order);
  FOR(j, 0, n) put(t.out, 0, j, -minus_s[order[j]] * scale);
  if (!t.setting) return 1;
  FOR(i, 0, m) FOR(j, 0, n) a[i][j] = columns[order[j]][i];
  triangularise(a, u, m, n);
  FOR(i, 0, m) FOR(j, 0, n) put(t.out, 1 + i, j, a[j][j] < 0 ? -u[i][j] : u[i][j]);
  FOR(i, 0, n) FOR(j, 0, n) put(t.out, 1 + m + i, j, v[order[j]][i]);
  return 1;
}
