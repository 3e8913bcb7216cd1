/* Indexing by arrays, and its gradient. An index out of range is a failure. It follows copy.h. */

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
        const int64_t i = ((const int64_t *)axis[0])[r];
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
