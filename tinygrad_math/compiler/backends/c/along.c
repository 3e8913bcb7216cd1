/* Short rows of floats, along the middle axis of x[before, n, after]. As in NumPy, NaN is largest. */
#include <stdint.h>

INLINE double element(const word *arguments, word i) {
  return arguments[2] == 8 ? ((const double *)arguments[1])[i] : ((const float *)arguments[1])[i];
}

#define EACH_ROW \
  const word n = arguments[4], after = arguments[5]; \
  for (word row = 0, first = 0; row < arguments[3] * after; \
       row++, first = row / after * n * after + row % after)

INLINE int extreme(const word *arguments, double sign) {
  EACH_ROW {
    word best = 0;
    double top = sign * element(arguments, first);
    for (word i = 1; i < n && top == top; i++) {
      const double x = sign * element(arguments, first + i * after);
      if (!(x <= top)) top = x, best = i;
    }
    ((int64_t *)arguments[0])[row] = best;
  }
  return 0;
}

KERNEL(argmax) { return extreme(arguments, 1); }
KERNEL(argmin) { return extreme(arguments, -1); }

KERNEL(cumsum) {
  EACH_ROW {
    double sum = 0;
    for (word at = first; at < first + n * after; at += after) {
      sum += element(arguments, at);
      if (arguments[2] == 8) ((double *)arguments[0])[at] = sum;
      else sum = ((float *)arguments[0])[at] = (float)sum;
    }
  }
  return 0;
}

KERNEL(argsort) {
  EACH_ROW {
    int64_t *order = (int64_t *)arguments[0] + first;
    for (word i = 0, j; i < n; order[j] = i++) {
      const double x = element(arguments, first + i);
      for (j = i; j > 0 && x == x && !(element(arguments, first + order[j - 1]) <= x); j--)
        order[j] = order[j - 1];
    }
  }
  return 0;
}
