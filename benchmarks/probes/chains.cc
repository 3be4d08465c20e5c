// A probe of the arithmetic that no training step of a CRF can avoid.
#include <cstdint>

#include "probes.h"

namespace {

using Ints = int32_t __attribute__((vector_size(kVectorBytes)));

// The cheapest exponential with float's precision: a power of two times a polynomial.
Floats Exp(Floats x) {
  const Floats shifted = x * 1.442695f + 12582912.0f, whole = shifted - 12582912.0f;
  const Floats rest = x - whole * 0.6931472f;
  Floats sum = rest * (1.0f / 720) + 1.0f / 120;
  for (const float term : {1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) sum = sum * rest + term;
  return (Floats)((Ints)sum + ((Ints)shifted << 23));
}

}  // namespace

// Each score is read and exponentiated once, and its gradient is written. It takes part in three
// products with the transitions: forward, backward, and for their own gradient.
extern "C" void forward_backward(const Floats* scores, Floats* gradient, int64_t cells,
                                 int64_t states) {
  constexpr int kChains = 12;  // Enough to fill the processor's pipelines.
  const int64_t tiles = cells / (kChains * sizeof(Floats) / sizeof(float));
  OnAllCores(tiles, [=](int64_t begin, int64_t end) {
    for (int64_t first = begin * kChains; first < end * kChains; first += kChains) {
      Floats chains[kChains];
      const Floats factor = scores[first];
#pragma GCC unroll 12
      for (int c = 0; c < kChains; ++c) chains[c] = Exp(scores[first + c]);
      for (int64_t term = 0; term < 3 * states; ++term) {
#pragma GCC unroll 12
        for (Floats& chain : chains) chain = chain * factor + factor;
      }
#pragma GCC unroll 12
      for (int c = 0; c < kChains; ++c) gradient[first + c] = chains[c];
    }
    return 0;
  });
}
