// Runs a grid on the host. Each warp goes as far as it can alone, so a missing barrier gives a wrong result.
#include <ucontext.h>

#include "shim.h"

enum Waiting { FOR_WARP, FOR_BLOCK, FINISHED };
enum { THREADS = 256, WARP = 32, STACK = 1 << 16 };

Index threadIdx, blockIdx, gridDim;
static ucontext_t scheduler, fibers[THREADS];
static char stacks[THREADS][STACK];
static Waiting waiting[THREADS];
static unsigned long long offered[THREADS], posted[THREADS];
static long (*entry)(const void*);
static const void* params;

static void wait(Waiting why) {
  waiting[threadIdx.x] = why;
  swapcontext(&fibers[threadIdx.x], &scheduler);
}

void __syncthreads() { wait(FOR_BLOCK); }

unsigned long long exchange(unsigned long long mine, int distance) {
  if (distance >= WARP) abort();
  offered[threadIdx.x] = mine;
  wait(FOR_WARP);
  return posted[threadIdx.x ^ distance];
}

static void thread() {
  for (;;) {
    entry(params);
    wait(FINISHED);
  }
}

static bool agree(int first, int count) {
  for (int other = first; other < first + count; ++other)
    if (waiting[other] != waiting[first]) return false;
  return true;
}

static bool run_block(bool backwards) {
  do {
    for (int turn = 0; turn < THREADS; turn += WARP) {
      const int first = backwards ? THREADS - WARP - turn : turn;
      do {
        for (int lane = 0; lane < WARP; ++lane) {
          threadIdx.x = first + (backwards ? WARP - 1 - lane : lane);
          swapcontext(&scheduler, &fibers[threadIdx.x]);
        }
        if (!agree(first, WARP)) return false;
        memcpy(posted + first, offered + first, WARP * sizeof *posted);
      } while (waiting[first] == FOR_WARP);
    }
    if (!agree(0, THREADS)) return false;
  } while (waiting[0] != FINISHED);
  return true;
}

static void make_fiber(int number) {
  getcontext(&fibers[number]);
  fibers[number].uc_stack = {stacks[number], 0, STACK};
  makecontext(&fibers[number], thread, 0);
  // Only makecontext needs the stack's bounds; given them, ASan would unpoison the stack at every switch.
  fibers[number].uc_stack = {};
}

// Runs blocks `first` to `last` - 1 of `blocks`. Gives false if threads part ways at a barrier or a shuffle.
extern "C" bool run_grid(long (*kernel)(const void*), const void* given, unsigned blocks, unsigned first, unsigned last,
                         bool has_barriers, bool backwards) {
  static bool have_fibers;
  entry = kernel, params = given, gridDim.x = blocks;
  for (int number = 0; number < THREADS && !have_fibers; ++number) make_fiber(number);
  have_fibers = true;
  for (unsigned block = first; block < last; ++block) {
    blockIdx.x = backwards ? first + last - 1 - block : block;
    if (has_barriers && !run_block(backwards)) return have_fibers = false;
    for (int turn = 0; turn < THREADS && !has_barriers; ++turn) {
      threadIdx.x = backwards ? THREADS - 1 - turn : turn;
      kernel(given);
    }
  }
  return true;
}
