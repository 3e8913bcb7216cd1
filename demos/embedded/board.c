/* Firmware for a Cortex-M4F. It classifies each image of the host's file "images", writes the scores
   to the file "scores", and then writes how many bytes of stack it used to the file "stack". */
#include "digit.h"

extern uint32_t zeros_start[], zeros_end[], stack_top[]; /* from board.ld */
enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x18 };
enum { FOR_READING = 1, FOR_WRITING = 5, SUCCESS = 0x20026, FAILURE = 0x20023 };

/* Semihosting: a breakpoint at which the debugger, or QEMU, does a job for the board. */
static int host(int job, const void *details) {
  register int r0 __asm__("r0") = job;
  register const void *r1 __asm__("r1") = details;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

#define OPENED(name, mode) host(OPEN, (uintptr_t[]){(uintptr_t)name, mode, sizeof name - 1})
#define MOVED(job, file, x) !host(job, (uintptr_t[]){file, (uintptr_t)&x, sizeof x})

static __attribute__((noinline)) int classify_all(void) {
  static float image[DIGIT_X_SIZE], scores[DIGIT_Y_SIZE];
  const int from = OPENED("images", FOR_READING), to = OPENED("scores", FOR_WRITING);
  while (MOVED(READ, from, image))
    if (digit(image, scores) || !MOVED(WRITE, to, scores)) return 0;
  return 1;
}

void reset(void) {
  *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* switches the floating-point unit on */
  __asm__ volatile("dsb; isb");
  for (volatile uint32_t *p = zeros_start; p < zeros_end; p++) *p = 0;
  const int ok = classify_all();
  const volatile uint32_t *deepest = zeros_end; /* QEMU's memory starts as zeros */
  while (!*deepest) deepest++;
  const uint32_t stack = 4 * (stack_top - deepest);
  host(EXIT, (void *)(ok && MOVED(WRITE, OPENED("stack", FOR_WRITING), stack) ? SUCCESS : FAILURE));
}

__attribute__((section(".vectors"), used)) static void *const vectors[] = {stack_top, reset};
