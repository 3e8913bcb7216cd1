/* Runs a list of kernels, and has the kernels that need no generated code. It follows threads.h. */
#include <string.h>
#include <time.h>

KERNEL(check) {
  const unsigned char *ok = (const unsigned char *)arguments[0];
  for (word i = 0; i < arguments[1]; i++)
    if (!ok[i]) return 1;
  return 0;
}

/* What NumPy's Generator.random gives, from the bit generator whose address is in arguments[3]. */
KERNEL(uniform) {
  const struct {
    void *state, *next_uint64;
    unsigned (*next_uint32)(void *);
    double (*next_double)(void *);
  } *bits = *(void **)arguments[3];
  for (word i = 0; i < arguments[2]; i++)
    if (arguments[1] == 8) ((double *)arguments[0])[i] = bits->next_double(bits->state);
    else ((float *)arguments[0])[i] = (bits->next_uint32(bits->state) >> 8) * 0x1p-24f;
  return 0;
}

INLINE word nanoseconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return now.tv_sec * 1000000000ll + now.tv_nsec;
}

/* A program is its number of steps and of threads, and where to add up each step's time, or 0. Then
   come the steps. Returns 0, or the number from 1 of the step that failed. */
enum { FUNCTION, PREPARE /* a kernel that a loop runs only before its first step, or 0 */,
       EXTENT, CHUNKS /* for each thread, or 0 */, COUNT /* of the arguments */, ARGUMENTS };

static int run_steps(const word *program, int is_first) {
  const word steps = program[0], threads = program[1], *step = program + 3;
  word *times = (word *)program[2], start = times ? nanoseconds() : 0;
  for (word i = 0; i < steps; i++, step += ARGUMENTS + step[COUNT]) {
    kernel function = (kernel)step[FUNCTION];
    if (is_first && step[PREPARE]) ((kernel)step[PREPARE])(step + ARGUMENTS, 0, 1);
    if (step[CHUNKS] && !atomic_flag_test_and_set(&taken)) {
      share(function, step + ARGUMENTS, step[EXTENT], step[CHUNKS], threads);
      atomic_flag_clear_explicit(&taken, memory_order_release);
    } else if (function(step + ARGUMENTS, 0, step[EXTENT])) {
      return (int)i + 1;
    }
    if (times) times[i] -= start, times[i] += start = nanoseconds();
  }
  return 0;
}

int run(const word *program) { return run_steps(program, 1); }

INLINE void copy(word target, word source, word bytes) {
  if (bytes == 8) memcpy((void *)target, (const void *)source, 8);
  else if (bytes == 4) memcpy((void *)target, (const void *)source, 4);
  else memcpy((void *)target, (const void *)source, bytes);
}

/* Runs a program once for each row. Five lists of copies follow their five lengths, and each copy is
   a target, a source and a size. See repeat.py. */
KERNEL(loop) {
  const word *body = (const word *)arguments[0], count = *(const word *)arguments[1];
  const word length = arguments[2], reverse = arguments[3], *n = arguments + 6;
  const unsigned char *goes_on = (const unsigned char *)arguments[4];
  const word *starts = n + 5, *xs = starts + 3 * n[0], *history = xs + 3 * n[1];
  const word *ys = history + 3 * n[2], *ends = ys + 3 * n[3], *last = ends + 3 * n[4], *c;
  word taken = 0;
  for (c = starts; c < xs; c += 3) copy(c[0], c[1], c[2]);
  for (; taken < count && (!goes_on || *goes_on); taken++) {
    const word t = reverse ? count - 1 - taken : taken;
    for (c = xs; c < history; c += 3) copy(c[0], c[1] + t * c[2], c[2]);
    for (c = history; c < ys; c += 3) copy(c[0] + t * c[2], c[1], c[2]);
    if (body && run_steps(body, taken == 0)) return 1;
    for (c = ys; c < ends; c += 3) copy(c[0] + t * c[2], c[1], c[2]);
  }
  for (c = ends; c < last; c += 3) copy(c[0], c[1], c[2]);
  for (c = history; c < ends && !goes_on; c += 3)
    memset((char *)c[0] + taken * c[2], 0, (length - taken) * c[2]);
  if (arguments[5]) *(word *)arguments[5] = taken;
  return 0;
}

/* Runs a whole program for each row, and returns the rows that came before any failure. The copies
   in and then the copies out follow their two lengths. See series.py. */
int series(const word *arguments) {
  const word *program = (const word *)arguments[0], count = arguments[1];
  const word *in = arguments + 4, *out = in + 3 * arguments[2], *last = out + 3 * arguments[3], *c;
  for (word t = 0; t < count; t++) {
    for (c = in; c < out; c += 3) copy(c[0], c[1] + t * c[2], c[2]);
    if (run(program)) return (int)t;
    for (c = out; c < last; c += 3) copy(c[0] + t * c[2], c[1], c[2]);
  }
  return (int)count;
}

enum { BAND = 8 }; /* values of `a` that are taken together, so that their rows stay in the cache */

/* Moves `rows[a, r, b]` from, or adds it to, `table[a, i[r], j[r], ..., b]`. See gathers.py. */
INLINE int indexed(const word *arguments, int adds) {
  const word table = arguments[0], rows = arguments[1], bytes = arguments[2];
  const word before = arguments[3], count = arguments[4], after = arguments[5];
  const word *axes = arguments + 10, *end = axes + 3 * arguments[9]; /* indices, length, stride */
  if (adds) memset((void *)table, 0, arguments[8] * bytes);
  const word a_step = arguments[6], b_step = arguments[7];
  for (word first = 0; first < before; first += BAND)
    for (word r = 0; r < count; r++) {
      word start = 0;
      for (const word *axis = axes; axis < end; axis += 3) {
        const word i = ((const word *)axis[0])[r];
        if (i < -axis[1] || i >= axis[1]) return 1;
        start += (i < 0 ? i + axis[1] : i) * axis[2];
      }
      for (word a = first; a < before && a < first + BAND; a++) {
        word there = table + bytes * (start + a * a_step), here = rows + bytes * (a * count + r) * after;
        if (!adds && b_step == 1) {
          memcpy((void *)here, (const void *)there, after * bytes);
          continue;
        }
        for (word b = 0; b < after; b++, there += bytes * b_step, here += bytes)
          if (!adds) copy(here, there, bytes);
          else if (bytes == 8) *(double *)there += *(const double *)here;
          else *(float *)there += *(const float *)here;
      }
    }
  return 0;
}

KERNEL(gather) { return indexed(arguments, 0); }
KERNEL(scatter) { return indexed(arguments, 1); }

/* Short rows of floats, along the middle axis of x[before, n, after]. As in NumPy, NaN is largest. */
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
    ((word *)arguments[0])[row] = best;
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
    word *order = (word *)arguments[0] + first;
    for (word i = 0, j; i < n; order[j] = i++) {
      const double x = element(arguments, first + i);
      for (j = i; j > 0 && x == x && !(element(arguments, first + order[j - 1]) <= x); j--)
        order[j] = order[j - 1];
    }
  }
  return 0;
}
