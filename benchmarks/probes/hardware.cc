// Probes of the hardware. Each does one kind of work and nothing else.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "probes.h"
#include "tsl/platform/ctstring.h"

namespace {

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
