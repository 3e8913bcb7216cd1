/* The operands of a matrix primitive, of either float dtype. linalg.py lays out the arguments. */
#include <float.h>
#include <math.h>

enum { OUT, A, B }; /* the operands, in order */
typedef struct { char *at; word bytes, rows, columns, down, across; } view;

#define FOR(i, from, to) for (int i = (from); i < (to); i++)
#define BACK(i, to) for (int i = (to) - 1; i >= 0; i--)

static view operand(const word *arguments, int which, word index) {
  const word bytes = arguments[0], axes = arguments[2];
  const word *own = arguments + 3 + which * (1 + 2 * axes), *shape = own + 1, *step = shape + axes;
  char *at = (char *)own[0];
  BACK(i, axes - 2) at += index % shape[i] * step[i] * bytes, index /= shape[i];
  return (view){at, bytes, shape[axes - 2], shape[axes - 1], step[axes - 2], step[axes - 1]};
}

INLINE double get(view x, word i, word j) {
  const word k = i * x.down + j * x.across;
  return x.bytes == 8 ? ((double *)x.at)[k] : ((float *)x.at)[k];
}

INLINE void put(view x, word i, word j, double value) {
  const word k = i * x.down + j * x.across;
  if (x.bytes == 8) ((double *)x.at)[k] = value;
  else ((float *)x.at)[k] = (float)value;
}
