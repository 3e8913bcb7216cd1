/* Short rows, along the middle axis of x[before, n, after]. As in NumPy, NaN is largest. */
#include <stdint.h>

/* The kind of x is the size of a float, or else INTEGERS, of 64 bits. */
enum { INTEGERS };

INLINE double element(const word *arguments, word i) {
  return arguments[2] == 8 ? ((const double *)arguments[1])[i] : ((const float *)arguments[1])[i];
}

INLINE int is_nan(const word *arguments, word i) {
  return arguments[2] != INTEGERS && element(arguments, i) != element(arguments, i);
}

INLINE int is_below(const word *arguments, word i, word j) {
  const int64_t *x = (const int64_t *)arguments[1];
  return arguments[2] == INTEGERS ? x[i] < x[j] : element(arguments, i) < element(arguments, j);
}

#define EACH_ROW \
  const word n = arguments[4], after = arguments[5]; \
  for (word row = 0, first = 0; row < arguments[3] * after; \
       row++, first = row / after * n * after + row % after)

INLINE int extreme(const word *arguments, int largest) {
  EACH_ROW {
    word best = first;
    for (word i = first; i < first + n * after && !is_nan(arguments, best); i += after)
      if (is_nan(arguments, i) || is_below(arguments, largest ? best : i, largest ? i : best)) best = i;
    ((int64_t *)arguments[0])[row] = (best - first) / after;
  }
  return 0;
}

KERNEL(argmax) { return extreme(arguments, 1); }
KERNEL(argmin) { return extreme(arguments, 0); }

KERNEL(cumsum) {
  EACH_ROW {
    double sum = 0;
    uint64_t count = 0;
    for (word at = first; at < first + n * after; at += after)
      if (arguments[2] == INTEGERS) ((int64_t *)arguments[0])[at] = count += ((const int64_t *)arguments[1])[at];
      else if (arguments[2] == 8) ((double *)arguments[0])[at] = sum += element(arguments, at);
      else sum = ((float *)arguments[0])[at] = (float)(sum + element(arguments, at));
  }
  return 0;
}

KERNEL(argsort) {
  EACH_ROW {
    int64_t *order = (int64_t *)arguments[0] + first;
    for (word i = 0, j; i < n; order[j] = i++)
      for (j = i; j > 0 && !is_nan(arguments, first + i); j--) {
        const word other = first + order[j - 1];
        if (!is_nan(arguments, other) && !is_below(arguments, first + i, other)) break;
        order[j] = order[j - 1];
      }
  }
  return 0;
}
