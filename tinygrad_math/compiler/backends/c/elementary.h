/* exp and its kin with no branch and no call, so that the loops around them vectorise.
   This text is read once for each value of BITS, and defines exp_32, exp_64 and so on. */
#define JOIN(name, bits) name##_##bits
#define NAMED(name, bits) JOIN(name, bits)
#define F(name) NAMED(name, BITS)
#define REAL F(real)
#define UINT F(uint)
#undef PICK
#if BITS == 32
#define PICK(narrow, wide) narrow
#else
#define PICK(narrow, wide) wide
#endif
#define FRACTION_BITS PICK(23, 52)
#define BIAS PICK(127, 1023)
#define ROUNDER PICK(0x1.8p23f, 0x1.8p52) /* adding it leaves the nearest integer in the low bits */
#define LN2_HIGH PICK(0x1.62e4p-1f, 0x1.62e42feep-1) /* short, so that n * LN2_HIGH is exact */
#define LN2_LOW PICK(0x1.7f7d1cp-20f, 0x1.a39ef35793c76p-33)
#define ABS PICK(__builtin_fabsf, __builtin_fabs)
#define WITH_SIGN PICK(__builtin_copysignf, __builtin_copysign)
#define POLYNOMIAL(x, terms, ...) ({ \
  static const REAL c[] = {__VA_ARGS__}; /* from the constant term up */ \
  REAL sum = c[(terms) - 1]; \
  _Pragma("GCC unroll 16") for (int i = (terms) - 2; i >= 0; i--) sum = F(fma)(sum, x, c[i]); \
  sum; })

typedef PICK(float, double) REAL;
typedef PICK(unsigned, unsigned long long) UINT;

/* SplitMix64 at a position of the seed's stream, as in ops/effects.py. */
INLINE REAL F(hash)(REAL seed, REAL position) {
  unsigned long long z = (word)position * 0x9E3779B97F4A7C15ull + (word)(seed * 0x1p53);
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ull;
  z = (z ^ z >> 27) * 0x94D049BB133111EBull;
  return (word)((z ^ z >> 31) >> 11) * 0x1p-53;
}

INLINE REAL F(fma)(REAL a, REAL b, REAL c) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  return PICK(__builtin_fmaf, __builtin_fma)(a, b, c);
#else
  return a * b + c;
#endif
}

INLINE UINT F(bits_of)(REAL x) { return (union { REAL x; UINT bits; }){.x = x}.bits; }
INLINE REAL F(from_bits)(UINT bits) { return (union { REAL x; UINT bits; }){.bits = bits}.x; }
INLINE REAL F(chosen)(int first, REAL a, REAL b) { /* `?:` would branch in a loop that has no vectors */
  const UINT mask = first ? ~(UINT)0 : 0;
  return F(from_bits)((F(bits_of)(a) & mask) | (F(bits_of)(b) & ~mask));
}
INLINE REAL F(nearest)(REAL a, REAL b) { return F(fma)(a, b, ROUNDER) - ROUNDER; }
INLINE REAL F(two_to)(REAL n) {
  return F(from_bits)(F(bits_of)(n + (ROUNDER + BIAS)) << FRACTION_BITS);
}

/* For x >= 0. Integers compare in one instruction, and in the same order. NaN counts as large. */
INLINE REAL F(at_most)(REAL x, REAL high) {
  const UINT bits = F(bits_of)(x), limit = F(bits_of)(high);
  return F(from_bits)(bits < limit ? bits : limit);
}

/* A NaN passes through. */
INLINE REAL F(clamped)(REAL x, REAL low, REAL high) {
  return F(chosen)(low > x, low, F(chosen)(high < x, high, x));
}

/* e^r - 1 for r = x - n ln 2, which is within +-0.35: Taylor's series. */
INLINE REAL F(reduced)(REAL x, REAL n) {
  REAL r = F(fma)(n, -LN2_LOW, F(fma)(n, -LN2_HIGH, x));
  return F(fma)(r * r, POLYNOMIAL(r, PICK(6, 12),
      1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
      1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800), r);
}

/* 2^n is applied in two halves, so that results overflow and underflow gradually, as they should. */
INLINE REAL F(exp)(REAL x) {
  x = F(clamped)(x, PICK(-104, -746), PICK(89, 710));
  REAL n = F(nearest)(x, 1.4426950408889634), half = F(nearest)(n, 0.5);
  return (1 + F(reduced)(x, n)) * F(two_to)(half) * F(two_to)(n - half);
}

INLINE REAL F(expm1)(REAL x) {
  REAL held = F(clamped)(x, -50, PICK(89, 710));
  REAL n = F(nearest)(held, 1.4426950408889634), half = F(nearest)(n, 0.5), s = F(two_to)(half);
  REAL y = F(fma)(F(reduced)(held, n), s, s - F(two_to)(half - n)) * F(two_to)(n - half);
  return WITH_SIGN(y, x);
}

INLINE REAL F(tanh)(REAL x) {
  REAL y = 2 * ABS(x);
  y = 40 < y ? 40 : y;
  REAL n = F(nearest)(y, 1.4426950408889634), s = F(two_to)(n);
  REAL e = F(fma)(F(reduced)(y, n), s, s - 1);
  return WITH_SIGN(e / (e + 2), x);
}

/* x = 2^e (1 + f) with 1 + f near 1, and ln(1 + f) = 2 artanh s for s = f / (2 + f). */
INLINE REAL F(log)(REAL x) {
  const int tiny = x < PICK(0x1p-126f, 0x1p-1022);
  const UINT root = F(bits_of)(0.7071067811865476), fraction = ((UINT)1 << FRACTION_BITS) - 1;
  UINT bits = F(bits_of)(tiny ? x * (REAL)0x1p60 : x) + (F(bits_of)(1) - root);
  REAL e = F(from_bits)(F(bits_of)(ROUNDER) + (bits >> FRACTION_BITS)) - (ROUNDER + BIAS);
  e = tiny ? e - 60 : e;
  REAL f = F(from_bits)((bits & fraction) + root) - 1, s = f / (2 + f), z = s * s, h = f * f / 2;
  REAL tail = z * POLYNOMIAL(z, PICK(4, 10),
      2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21);
  REAL y = F(fma)(e, LN2_HIGH, f - (h - F(fma)(s, h + tail, e * LN2_LOW)));
  y = x < (REAL)__builtin_inf() ? y : x;
  y = x == 0 ? -(REAL)__builtin_inf() : y;
  return x < 0 ? (REAL)__builtin_nan("") : y;
}

/* The second term restores what rounding 1 + x lost. */
INLINE REAL F(log1p)(REAL x) {
  REAL u = 1 + x, lost = (x - (u - 1)) / u;
  return WITH_SIGN(F(log)(u) + (lost == lost ? lost : 0), x);
}

INLINE REAL F(sigmoid)(REAL x) { return 1 / (1 + F(exp)(-x)); }
INLINE REAL F(softplus)(REAL x) { return (x <= 0 ? 0 : x) + F(log1p)(F(exp)(-ABS(x))); }

/* Below 1, a fit of erf(x) / x - 1 in x^2. Above it, up to where erf rounds to 1, floats have a fit
   of log2 erfc(x) in x - 1, and doubles one of e^(x^2) erfc(x) in (x - 2) / (x + 2). */
INLINE REAL F(erf)(REAL x) {
  REAL a = F(at_most)(ABS(x), PICK(4, 6)), z = x * x;
#if BITS == 32
  REAL near = POLYNOMIAL(z, 7,
      0.12837916584835093, -0.37612626666720334, 0.11283594715160218, -0.026854212010626412,
      0.005189087423433974, -0.000801686428716587, 7.875875062685488e-05);
  REAL y = POLYNOMIAL(a - 1, 6,
      -2.66841684, -3.80721239, -1.21651934, -0.0591879555, 0.013021843, -0.00165972773);
  REAL n = y + ROUNDER - ROUNDER, r = y - n, s = F(two_to)(n);
  REAL far = F(fma)(r * s, POLYNOMIAL(r, 6, -0.6931471805599453, -0.2402265069591007,
      -0.0555041086648216, -0.0096181291076285, -0.0013333558146428, -0.0001540353039338), 1 - s);
#else
  REAL t = (a - 2) / (a + 2);
  REAL near = POLYNOMIAL(z, 13,
      0.1283791670955126, -0.3761263890318375, 0.11283791670954879, -0.026866170645076792,
      0.0052239776248180145, -0.000854832698083379, 0.0001205533111164271,
      -1.4925595266831182e-05, 1.6461000484121368e-06, -1.6350312701054695e-07,
      1.4659775274047436e-08, -1.1372848856791674e-09, 5.957176147748911e-11);
  REAL scaled = POLYNOMIAL(t, 16,
      0.2553956763105057, -0.4271858474139585, 0.24165819424248763, -0.07897858101571269,
      0.0037328924016564484, 0.006997461739200575, -0.0008471431229415333,
      -0.0009819771114740715, 4.355265359817883e-05, 0.00017436477257256738,
      2.7560352756678313e-05, -2.7640727821912852e-05, -1.4166339069117108e-05,
      1.859427387429402e-06, 4.146302183268488e-06, -2.22812957637235e-07);
  REAL far = 1 - F(exp)(-a * a) * scaled;
#endif
  return WITH_SIGN(z >= 1 ? far : F(fma)(x, near, x), x);
}
