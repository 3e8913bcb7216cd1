/* Shares one kernel's work between threads. It follows system.h.

   Each thread takes chunks from its own share first, so that data tends to stay in one core's
   cache, and then from the others'. The caller works too, and so never waits for a thread that has
   not started. No kernel's result depends on how its work was split. */
#include <stdatomic.h>

enum { MAX_THREADS = 8, SPINS = 1 << 13 /* before it sleeps */ };

typedef KERNEL((*kernel));

static _Alignas(128) struct {
  atomic_uint announced;
  kernel function;
  const word *arguments;
  word extent, chunks, threads; /* so many chunks for each of so many threads */
} job;
static struct { _Alignas(128) atomic_int left; } shares[MAX_THREADS];
static _Alignas(128) atomic_int unfinished;
static _Alignas(128) atomic_int asleep;
static atomic_flag taken = ATOMIC_FLAG_INIT;
static int started = 1;

/* Every so often the core is offered to others, in case there are more threads than cores. */
INLINE void relax(int spins) {
  if (spins % 256 == 255) offer_core();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

/* A chunk that is claimed keeps `unfinished` above 0, so `job` cannot change under it. */
static void help(int me) {
  int done = 0;
  for (int i = 0; i < MAX_THREADS; i++) {
    int share = (me + i) % MAX_THREADS, left = shares[share].left;
    while (left > 0) {
      if (!atomic_compare_exchange_weak(&shares[share].left, &left, left - 1)) continue;
      const word chunk = (share + 1) * job.chunks - left, chunks = job.threads * job.chunks;
      const word lo = job.extent * chunk / chunks, hi = job.extent * (chunk + 1) / chunks;
      if (lo < hi) job.function(job.arguments, lo, hi);
      done++, left--;
    }
  }
  if (done) unfinished -= done;
}

static void work(int me) {
  for (;;) {
    unsigned seen = job.announced;
    help(me);
    for (int spins = 0; spins < SPINS && job.announced == seen; spins++) relax(spins);
    if (job.announced != seen) continue;
    lock();
    asleep++;
    while (job.announced == seen) sleep_until_woken();
    asleep--;
    unlock();
  }
}

static void forget_threads(void) {
  for (int i = 0; i < MAX_THREADS; i++) shares[i].left = 0;
  started = 1, asleep = 0;
  atomic_flag_clear(&taken);
}

/* Returns 0, having done nothing, if another caller has the threads. */
static int shared(kernel function, const word *arguments, word extent, word chunks, word threads) {
  if (atomic_flag_test_and_set(&taken)) return 0;
  while (started < threads) start_thread(started++);
  job.function = function, job.arguments = arguments, job.extent = extent;
  job.chunks = chunks, job.threads = threads;
  atomic_store_explicit(&unfinished, threads * chunks, memory_order_relaxed);
  for (int i = 0; i < threads; i++) atomic_store_explicit(&shares[i].left, chunks, memory_order_release);
  job.announced++;
  if (asleep) lock(), wake_all(), unlock();
  help(0);
  for (int spins = 0; unfinished; spins = (spins + 1) % 256) relax(spins);
  atomic_flag_clear_explicit(&taken, memory_order_release);
  return 1;
}
