/* The special functions that <math.h> lacks. */

/* psi(x) = psi(1 - x) - pi / tan(pi x) = psi(x + 1) - 1 / x lead to where its series holds. */
static double special_digamma(double x) {
  const double pi = 3.14159265358979323846;
  double sum = 0;
  if (x < 0) {
    if (x == rint(x)) return NAN;
    sum = -pi / tan(pi * (x - rint(x))), x = 1 - x;
  }
  for (; x < 16; x++) sum -= 1 / x;
  const double r = 1 / (x * x);
  const double tail = 1. / 12 - r * (1. / 120 - r * (1. / 252 - r * (1. / 240 - r / 132)));
  return sum + log(x) - 0.5 / x - r * tail;
}

/* For a large a, Stirling's series gives ln gamma(a) - ln gamma(a + b) without cancelling. */
static double special_betaln(double a, double b) {
  if (a < b) return special_betaln(b, a);
  const double s = a + b;
  if (a <= 0 && a == rint(a)) return INFINITY;
  if (b <= 0 && b == rint(b)) /* a pole, unless that of gamma(a + b) cancels it */
    return a == rint(a) && s <= 0 ? special_betaln(1 - s, a) : INFINITY;
  if (!(fmin(a, s) > 1e4)) return lgamma(a) + lgamma(b) - lgamma(s);
  if (a == INFINITY) return b > 0 ? -a : a;
  return lgamma(b) - (a - 0.5) * log1p(b / a) - b * log(s) + b + b / (12 * a * s);
}

/* The nth derivative of exp(x^2) erfc(x), by the recurrence of ops/transcendental.py. */
static double special_erfcx(double x, int n) {
  const double slope = 1.12837916709551257390; /* 2 / sqrt(pi) */
  if (x < 3) {
    double y = exp(x * x) * erfc(x), before = 0;
    for (int k = 0; k < n; k++) {
      const double next = 2 * x * y + (k ? 2 * k * before : -slope);
      before = y, y = next;
    }
    return y;
  }
  double ratio = 0, product = 1;
  for (int k = n + 40; k > 0; k--) {
    ratio = 2 * k / (ratio - 2 * x);
    if (k <= n) product *= ratio;
  }
  return product * slope / (2 * x - ratio);
}
