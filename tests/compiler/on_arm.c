/* Follows the driver, the product and the elementary functions in one file. Exits with 0 if a
   product on two threads agrees with three plain loops, and the functions with the C library's. */
#include <math.h>

enum { M = 53, K = 141, N = 43 };
static real a[M][K], b[N][K], c[M][N];

static int differs(double y, long double exact) {
  return !(fabsl(y - exact) <= 4 * PICK(0x1p-23, 0x1p-52) * fabsl(exact));
}

int main(void) {
  for (int k = 0; k < K; k++) {
    for (int i = 0; i < M; i++) a[i][k] = (i * 7 + k * 3) % 11 - 5;
    for (int j = 0; j < N; j++) b[j][k] = (j * 5 + k * k) % 13 - 6;
  }
  word program[] = {1, 2, (word)product, 16, 14, (word)a, (word)b, (word)c,
                    1, M, K, N, 0, K, 1, 0, 1, K, 16};
  if (run(program)) return 1;
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++) {
      real sum = 0;
      for (int k = 0; k < K; k++) sum += a[i][k] * b[j][k];
      if (c[i][j] != sum) return 2;
    }
  for (real x = 0.01; x < 30; x *= 1.1)
    if (differs(F(exp)(-x), expl(-x)) || differs(F(log)(x), logl(x)) ||
        differs(F(tanh)(x), tanhl(x)) || differs(F(erf)(x), erfl(x)))
      return 3;
  return 0;
}
