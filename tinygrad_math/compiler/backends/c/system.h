/* All that differs between Windows and POSIX: threads, their sleep, and a clock. */
enum { STACK_BYTES = 8 << 20 }; /* a product packs its factors there */

static void work(int me);       /* what a new thread runs */
static void forget_threads(void);

#if defined(_WIN32)
#if defined(__AVX__) && !defined(__clang__)
#error "gcc for Windows misaligns vectors on the stack"
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

static SRWLOCK mutex = SRWLOCK_INIT;
static CONDITION_VARIABLE wake = CONDITION_VARIABLE_INIT;

INLINE void lock(void) { AcquireSRWLockExclusive(&mutex); }
INLINE void unlock(void) { ReleaseSRWLockExclusive(&mutex); }
INLINE void sleep_until_woken(void) { SleepConditionVariableSRW(&wake, &mutex, INFINITE, 0); }
INLINE void wake_all(void) { WakeAllConditionVariable(&wake); }
INLINE void offer_core(void) { SwitchToThread(); }

static DWORD WINAPI enter(void *number) { return work((int)(word)number), 0; }

static void start_thread(word number) {
  HANDLE thread = CreateThread(0, STACK_BYTES, enter, (void *)number, STACK_SIZE_PARAM_IS_A_RESERVATION, 0);
  if (thread) CloseHandle(thread);
}

INLINE word nanoseconds(void) {
  LARGE_INTEGER ticks, per_second;
  QueryPerformanceCounter(&ticks), QueryPerformanceFrequency(&per_second);
  return ticks.QuadPart * (1e9 / per_second.QuadPart);
}

#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;

INLINE void lock(void) { pthread_mutex_lock(&mutex); }
INLINE void unlock(void) { pthread_mutex_unlock(&mutex); }
INLINE void sleep_until_woken(void) { pthread_cond_wait(&wake, &mutex); }
INLINE void wake_all(void) { pthread_cond_broadcast(&wake); }
INLINE void offer_core(void) { sched_yield(); }

static void *enter(void *number) { return work((int)(word)number), NULL; }

/* Signals such as Ctrl-C are left to Python's threads. */
static void start_thread(word number) {
  pthread_t thread;
  sigset_t all, before;
  pthread_attr_t options;
  pthread_attr_init(&options);
  pthread_attr_setstacksize(&options, STACK_BYTES);
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (pthread_create(&thread, &options, enter, (void *)number) == 0) pthread_detach(thread);
  pthread_attr_destroy(&options);
  pthread_sigmask(SIG_SETMASK, &before, 0);
}

/* A forked process has none of the threads. */
static void after_fork(void) {
  mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  forget_threads();
}

__attribute__((constructor)) static void on_load(void) { pthread_atfork(0, 0, after_fork); }

INLINE word nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now); /* the others of macOS count whole microseconds */
  return now.tv_sec * 1000000000ll + now.tv_nsec;
}
#endif
