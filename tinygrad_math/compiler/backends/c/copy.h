/* Copies between addresses. One number needs no call. */
#include <stdint.h>
#include <string.h>

INLINE void copy(word target, word source, word bytes) {
  if (bytes == 8) memcpy((void *)target, (const void *)source, 8);
  else if (bytes == 4) memcpy((void *)target, (const void *)source, 4);
  else memcpy((void *)target, (const void *)source, bytes);
}
