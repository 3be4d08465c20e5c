// Probes of the hardware. Each does one kind of work and nothing else, on all cores. They are
// compiled for this very processor, and share no code with the kernels.
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

#include "tsl/platform/ctstring.h"

namespace {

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

std::atomic<uint64_t> sink;  // Keeps the compiler from dropping the work.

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

// Repeats the operation in enough independent chains to fill the processor's pipelines.
template <class Vector, class Number, class Operation>
void RepeatOnVectors(int64_t numbers, Number operand, const Operation& operation) {
  constexpr int kChains = 12, kLanes = sizeof(Vector) / sizeof(Number);
  OnAllCores(numbers / (kChains * kLanes), [&](int64_t begin, int64_t end) {
    Vector chains[kChains], x = Vector{} + operand;
    for (int c = 0; c < kChains; ++c) chains[c] = x + static_cast<Number>(c + begin % 7);
    for (int64_t i = begin; i < end; ++i) {
#if defined(__x86_64__)
      asm volatile("" : "+x"(x));
#else
      asm volatile("" : "+w"(x));
#endif
#pragma GCC unroll 12
      for (Vector& chain : chains) chain = operation(chain, x);
    }
    for (const Vector& chain : chains) x += chain;
    return x[0] > 0;
  });
}

// Loads one byte from each cache line of each row. A few lines get a loop that is unrolled.
template <int kLines>
uint64_t TouchRows(const char* table, int64_t row_bytes, int64_t any_lines, const int64_t* ids,
                   int64_t count, int64_t ahead) {
  const int64_t lines = kLines ? kLines : any_lines;
  uint64_t total = 0;
  for (int64_t i = 0; i < count; ++i) {
    const char* coming = table + ids[std::min(i + ahead, count - 1)] * row_bytes;
    const char* row = table + ids[i] * row_bytes;
    __builtin_prefetch(ids + i + ahead + 64);
#pragma GCC unroll 4
    for (int64_t line = 0; line < lines; ++line) {
      const int64_t offset = line == lines - 1 ? row_bytes - 1 : line * kLine;
      __builtin_prefetch(coming + offset);
      total += row[offset];
    }
  }
  return total;
}

}  // namespace

extern "C" {

// Reads one array and writes another, side by side.
void stream(const char* from, int64_t read, char* to, int64_t written) {
  constexpr int64_t kPieces = 1024;
  OnAllCores(kPieces, [=](int64_t begin, int64_t end) {
    uint64_t total = 0;
    for (int64_t i = read * begin / kPieces; i < read * end / kPieces; i += kLine) total += from[i];
    const int64_t first = written * begin / kPieces;
    std::memset(to + first, 1, written * end / kPieces - first);
    return total;
  });
}

void touch_rows(const char* table, int64_t row_bytes, const int64_t* ids, int64_t count,
                int64_t ahead) {
  const int64_t lines = (row_bytes + kLine - 1) / kLine + (row_bytes % kLine != 0);
  const auto touch = lines == 1   ? TouchRows<1>
                     : lines == 2 ? TouchRows<2>
                     : lines == 3 ? TouchRows<3>
                     : lines == 4 ? TouchRows<4>
                                  : TouchRows<0>;
  OnAllCores(count, [=](int64_t begin, int64_t end) {
    return touch(table, row_bytes, lines, ids + begin, end - begin, ahead);
  });
}

void add(int64_t floats) {
  RepeatOnVectors<Floats>(floats, 1e-3f, [](Floats a, Floats b) { return a + b; });
}

void maximum(int64_t floats) {
  RepeatOnVectors<Floats>(floats, 1e-3f, [](Floats a, Floats b) { return a > b ? a : b; });
}

void multiply_add(int64_t floats) {
  RepeatOnVectors<Floats>(floats, 1e-3f, [](Floats a, Floats b) { return a * b + b; });
}

void multiply_int64(int64_t integers) {
  RepeatOnVectors<Integers>(integers, uint64_t{3}, [](Integers a, Integers b) { return a * b; });
}

// Strings are filled on all cores, but set up and freed on one thread, as TensorFlow does it.
void make_strings(char* memory, int64_t count, int64_t size) {
  auto* strings = reinterpret_cast<TF_TString*>(memory);
  for (int64_t i = 0; i < count; ++i) TF_TString_Init(&strings[i]);
  OnAllCores(count, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) *TF_TString_ResizeUninitialized(&strings[i], size) = 'a';
    return 0;
  });
  for (int64_t i = 0; i < count; ++i) TF_TString_Dealloc(&strings[i]);
}

}  // extern "C"
