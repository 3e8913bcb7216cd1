/* Runs a list of kernels, and has those for checks, draws and loops. It follows copy.h
   and threads.h. */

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
    const int is_done = step[CHUNKS] && shared(function, step + ARGUMENTS, step[EXTENT], step[CHUNKS], threads);
    if (!is_done && function(step + ARGUMENTS, 0, step[EXTENT])) return (int)i + 1;
    if (times) times[i] -= start, times[i] += start = nanoseconds();
  }
  return 0;
}

int run(const word *program) { return run_steps(program, 1); }

static KERNEL(copy_part) {
  memcpy((char *)arguments[0] + lo, (const char *)arguments[1] + lo, hi - lo);
  return 0;
}

/* Of a large row, each thread copies the part that it is likely to work on. */
INLINE void copy_row(word target, word source, word bytes, word threads) {
  if (bytes < 1 << 14 || threads == 1 || !shared(copy_part, (word[]){target, source}, bytes, 1, threads))
    copy(target, source, bytes);
}

/* Runs a program once for each row. Six lists of copies follow their six lengths, and each copy is
   a target, a source and a size. A move only points the program at its row, and a row that is written
   so has a source of 0. See repeat.py. */
KERNEL(loop) {
  const word *body = (const word *)arguments[0], count = *(const word *)arguments[1];
  const word length = arguments[2], reverse = arguments[3], *n = arguments + 6;
  const unsigned char *goes_on = (const unsigned char *)arguments[4];
  const word *starts = n + 6, *moves = starts + 3 * n[0], *xs = moves + 3 * n[1], *history = xs + 3 * n[2];
  const word *ys = history + 3 * n[3], *ends = ys + 3 * n[4], *last = ends + 3 * n[5], *c;
  const word threads = body ? body[1] : 1;
  word taken = 0;
  for (c = starts; c < moves; c += 3) copy(c[0], c[1], c[2]);
  for (; taken < count && (!goes_on || *goes_on); taken++) {
    const word t = reverse ? count - 1 - taken : taken;
    for (c = moves; c < xs; c += 3) *(word *)c[0] = c[1] + t * c[2];
    for (c = xs; c < history; c += 3) copy_row(c[0], c[1] + t * c[2], c[2], threads);
    for (c = history; c < ys; c += 3) copy_row(c[0] + t * c[2], c[1], c[2], threads);
    if (body && run_steps(body, taken == 0)) return 1;
    for (c = ys; c < ends; c += 3)
      if (c[1]) copy_row(c[0] + t * c[2], c[1], c[2], threads);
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
