/* sin and its kin. Those of floats have no branch, and hold for arguments of any size. Those of
   doubles are the C library's, as NumPy's are. It follows elementary.h, for floats. */
#define sin_64 sin
#define cos_64 cos
#define tan_64 tan
#define atan_64 atan
#define asin_64 asin
#define acos_64 acos

/* Returns x less a whole number of quarter turns, which goes into the low bits of `quarters`.
   1 / 2pi comes in parts of 28 bits, so that each product is exact and can drop its whole turns.
   From 2^80 the first two parts give only whole turns, and are skipped. */
INLINE float within_a_quarter(float angle, unsigned *quarters) {
  const double x = angle;
  const int far = x >= 0x1p80;
  double a = x * (far ? 0x1.29fc274p-58 : 0x1.45f3068p-3), b = x * (far ? 0x1.7d1f534p-86 : 0x1.727220ap-29);
  double c = x * (far ? 0x1.bb81b68p-115 : 0x1.29fc274p-58);
  const double d = x * (far ? 0x1.14acc9e21c821p-141 : 0x1.7d1f534ddc0dbp-86);
  a -= rint(a), b -= rint(b), c -= rint(c);
  const double n = rint(4 * (a + b + (c + d)));
  *quarters = bits_of_32((float)n + 0x1.8p23f);
  return (a - n / 4 + b + c + d) * 6.283185307179586;
}

/* Of r and so many quarter turns, by Taylor's series. */
INLINE float sine(float r, unsigned quarters) {
  const float z = r * r;
  const float odd = fma_32(r * z, POLYNOMIAL(z, 4, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880), r);
  const float even = POLYNOMIAL(z, 6, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800);
  return from_bits_32(bits_of_32(chosen_32(quarters & 1, even, odd)) ^ (quarters & 2) << 30);
}

INLINE float sin_32(float x) {
  unsigned quarters;
  const float r = within_a_quarter(fabsf(x), &quarters);
  return copysignf(1, x) * sine(r, quarters);
}

INLINE float cos_32(float x) {
  unsigned quarters;
  const float r = within_a_quarter(fabsf(x), &quarters);
  return sine(r, quarters + 1);
}

INLINE float tan_32(float x) { return sin_32(x) / cos_32(x); }

/* Taking off an eighth or a quarter of a turn brings the argument of the series within tan(pi / 8). */
INLINE float atan_32(float x) {
  const float a = fabsf(x);
  const int middle = a > 0.41421356f, far = a > 2.41421356f;
  const float t = chosen_32(far, -1, chosen_32(middle, a - 1, a)) /
                  chosen_32(far, a, chosen_32(middle, a + 1, 1)), z = t * t;
  const float tail = POLYNOMIAL(z, 8, -1. / 3, 1. / 5, -1. / 7, 1. / 9, -1. / 11, 1. / 13, -1. / 15, 1. / 17);
  return copysignf((middle + far) * 0.78539816f + fma_32(t * z, tail, t), x);
}

INLINE float asin_32(float x) { return atan_32(x / sqrtf((1 - x) * (1 + x))); }
INLINE float acos_32(float x) { return 2 * atan_32(sqrtf((1 - x) / (1 + x))); }
