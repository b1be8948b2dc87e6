// Loops on torch's OpenMP threads.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>
#include <exception>

namespace fastps {

// torch.get_num_threads() at the time of the call. Any other count would hang a forked DataLoader worker.
int thread_limit();

// Calls body(begin, end) once per thread, on ranges that partition [0, count). `cost` is roughly the number
// of elements that one item touches. The ranges depend on the thread count, so results must not: sum within
// an item, never across a range.
template <class Body>
void parallel_for(int64_t count, int64_t cost, Body&& body) {
  constexpr int64_t kLeastCostPerThread = 1 << 15;
  if (count <= 0) return;
  const int threads = std::min<int64_t>({thread_limit(), count, count * cost / kLeastCostPerThread});
  std::exception_ptr failure;
  // One call site serves every thread count, so the compiler cannot round two copies of `body` differently.
  const auto run = [&](int64_t thread, int64_t team) __attribute__((noinline)) {
    try {
      body(count * thread / team, count * (thread + 1) / team);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  };
  if (threads <= 1) {
    run(0, 1);
  } else {
#pragma omp parallel num_threads(threads)
    run(omp_get_thread_num(), omp_get_num_threads());
  }
  if (failure) std::rethrow_exception(failure);
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace fastps
