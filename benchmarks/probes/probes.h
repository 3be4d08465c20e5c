// What the probes share. They run on all cores, are compiled for this very processor, and share no
// code with the kernels.
#ifndef TF_OPS_BENCHMARKS_PROBES_PROBES_H_
#define TF_OPS_BENCHMARKS_PROBES_PROBES_H_

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif
using Floats = float __attribute__((vector_size(kVectorBytes)));
using Integers = uint64_t __attribute__((vector_size(kVectorBytes)));
constexpr int kLine = 64;

inline std::atomic<uint64_t> sink;  // Keeps the compiler from dropping the work.

// Covers [0, size) with calls of `work`, which returns something that depends on it.
template <class Work>
void OnAllCores(int64_t size, const Work& work) {
  const int cores = std::thread::hardware_concurrency();
  const int64_t step = size / (8 * cores) + 1;
  std::atomic<int64_t> next = 0;
  auto run = [&] {
    for (int64_t i; (i = next.fetch_add(step)) < size;) sink += work(i, std::min(i + step, size));
  };
  const auto start = [](void* function) -> void* {
    (*static_cast<decltype(run)*>(function))();
    return nullptr;
  };
  // Linux may start a thread on this core, where it would do all the work before it could be moved.
  cpu_set_t elsewhere;
  sched_getaffinity(0, sizeof(elsewhere), &elsewhere);
  CPU_CLR(sched_getcpu(), &elsewhere);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setaffinity_np(&attributes, sizeof(elsewhere), &elsewhere);
  std::vector<pthread_t> others;
  for (pthread_t other; static_cast<int>(others.size()) + 1 < cores;) {
    if (pthread_create(&other, &attributes, start, &run) != 0) break;
    others.push_back(other);
  }
  run();
  for (pthread_t other : others) pthread_join(other, nullptr);
  pthread_attr_destroy(&attributes);
}

#endif  // TF_OPS_BENCHMARKS_PROBES_PROBES_H_
