/* Follows the driver, the product and the elementary functions in one file. Exits with 0 if a
   product on two threads agrees with three plain loops, and the functions with the C library's. */
#include <math.h>

enum { ROWS = 53, TERMS = 141, COLUMNS = 43 };
static real a[ROWS][TERMS], b[COLUMNS][TERMS], c[ROWS][COLUMNS];

static int differs(double y, long double exact) {
  return !(fabsl(y - exact) <= 4 * PICK(0x1p-23, 0x1p-52) * fabsl(exact));
}

int main(void) {
  for (int k = 0; k < TERMS; k++) {
    for (int i = 0; i < ROWS; i++) a[i][k] = (i * 7 + k * 3) % 11 - 5;
    for (int j = 0; j < COLUMNS; j++) b[j][k] = (j * 5 + k * k) % 13 - 6;
  }
  word first = 0, rows[ROWS], c_rows[ROWS], depth[TERMS], regions[10] = {0, ROWS, 0, TERMS};
  for (int i = 0; i < ROWS; i++) rows[i] = i * TERMS, c_rows[i] = i * COLUMNS;
  for (int k = 0; k < TERMS; k++) depth[k] = k;
  word program[] = {1, 2, 0, (word)product, 0, 4, 2, 21, (word)a, (word)b, (word)c, 0,
                    (word)&first, (word)rows, (word)depth, (word)&first,
                    ROWS, TERMS, COLUMNS, TERMS, 1, 1, TERMS, 2, 2,
                    (word)c_rows, 0, (word)regions, 0};
  if (run(program)) return 1;
  for (int i = 0; i < ROWS; i++)
    for (int j = 0; j < COLUMNS; j++) {
      real sum = 0;
      for (int k = 0; k < TERMS; k++) sum += a[i][k] * b[j][k];
      if (c[i][j] != sum) return 2;
    }
  for (real x = 0.01; x < 30; x *= 1.1)
    if (differs(F(exp)(-x), expl(-x)) || differs(F(log)(x), logl(x)) ||
        differs(F(tanh)(x), tanhl(x)) || differs(F(erf)(x), erfl(x)))
      return 3;
  return 0;
}
