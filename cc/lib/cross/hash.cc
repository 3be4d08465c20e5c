#include "cc/lib/cross/cross.h"
#include "cc/lib/cross/modulus.h"
#include "cc/lib/cross/walk.h"

namespace tf_ops {
namespace {

// TensorFlow's FingerprintCat64(chain, value) equals Fold(chain, Premix(value)). Premix holds the
// half of its multiplications that need be done only once for each value.
constexpr uint64_t kMultiplier = 0xc6a4a7935bd1e995;

uint64_t XorShift(uint64_t x) { return x ^ x >> 47; }

uint64_t Premix(uint64_t value) {
  return XorShift(value * kMultiplier) * kMultiplier ^ kMultiplier;
}

uint64_t Fold(uint64_t chain, uint64_t premixed) {
  return XorShift(XorShift((chain ^ premixed) * kMultiplier) * kMultiplier);
}

Buffer<uint64_t> PremixColumn(const Column& column, const CrossHash& hash, const Workers& workers) {
  Buffer<uint64_t> premixed(column.rows.num_values());
  ParallelFor(workers, premixed.size(), column.strings ? 8 : 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      premixed[i] =
          Premix(column.strings ? hash.fingerprint(column.strings[i]) : column.integers[i]);
    }
  });
  return premixed;
}

}  // namespace

void HashCrosses(const Columns& columns, const Rows& crosses, const CrossHash& hash, int64_t* out,
                 const Workers& workers) {
  std::vector<Buffer<uint64_t>> premixed;
  for (const Column& column : columns) premixed.push_back(PremixColumn(column, hash, workers));
  const Modulus modulus(hash.num_buckets > 0 ? hash.num_buckets : INT64_MAX);

  ParallelFor(workers, crosses.num_values(), /*item_ns=*/3, [&](int64_t begin, int64_t end) {
    // chains[c] covers the columns before c.
    std::vector<uint64_t> chains(columns.size(), hash.key);
    const uint64_t* last_column = premixed.back().data();
    const Modulus bucket = modulus;
    WalkCrosses(
        columns, crosses, begin, end,
        [&](int c, int64_t value) { chains[c + 1] = Fold(chains[c], premixed[c][value]); },
        [&](int64_t value, int64_t count, int64_t cross) {
          const uint64_t chain = chains.back();
          for (int64_t i = 0; i < count; ++i) {
            out[cross + i] = bucket(Fold(chain, last_column[value + i]));
          }
        });
  });
}

}  // namespace tf_ops
