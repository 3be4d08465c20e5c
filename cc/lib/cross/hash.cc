#include <algorithm>

#include "cc/lib/cross/cross.h"
#include "cc/lib/cross/mix.h"
#include "cc/lib/cross/modulus.h"
#include "cc/lib/cross/walk.h"
#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/cross/hash.cc"
#include "hwy/foreach_target.h"

#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::cross::HWY_NAMESPACE {
namespace {

using namespace simd::HWY_NAMESPACE;

// A chain is the running hash of a cross. The chains of this many crosses stay in L1.
constexpr int64_t kBatch = 1024;
// Spans are short and uneven. Reading whole strides, even past a span's end, saves a branch.
constexpr int64_t kStride = 8;

// Writes chain ^ value for each of `count` chains, and for each value. Returns the end.
HWY_INLINE uint64_t* Combine(const uint64_t* chains, int64_t count, const uint64_t* values,
                             int64_t num_values, uint64_t* to) {
  const hn::CappedTag<uint64_t, kStride> d;
  for (int64_t k = 0; k < count; ++k, to += num_values) {
    const auto chain = hn::Set(d, chains[k]);
    int64_t i = 0;
    do {
      for (size_t lane = 0; lane < kStride; lane += hn::Lanes(d)) {
        hn::StoreU(hn::Xor(chain, hn::LoadU(d, values + i + lane)), d, to + i + lane);
      }
    } while ((i += kStride) < num_values);
  }
  return to;
}

// Takes a batch of crosses through one column after another. So each prefix of picks is hashed
// once, and all the multiplying is done in flat loops, whatever the lengths of the rows.
void HashRange(const Columns& columns, const Values& values, const Rows& crosses,
               const uint64_t* premixed, const CrossHash& hash, int64_t begin, int64_t end,
               int64_t* out) {
  const int64_t num_columns = columns.size(), most = std::min(kBatch, end - begin);
  const Modulus bucket(hash.num_buckets > 0 ? hash.num_buckets : INT64_MAX);
  if (num_columns == 1) {  // Each value is a cross, whatever its row.
    for (int64_t i = begin; i < end; ++i) out[i] = bucket(Mix(hash.key ^ premixed[i]));
    return;
  }
  const Buffer<Span> boxes(most * num_columns);
  const Buffer<uint64_t> memory(3 * most + kStride);
  uint64_t* const prefixes = memory.data();  // The number of prefixes in each box so far.
  uint64_t* const chains = prefixes + most;
  uint64_t* const combined = chains + most;

  for (; begin < end; begin += kBatch) {
    const int64_t size = std::min(kBatch, end - begin);
    int64_t num_boxes = 0;
    ForEachBox(columns, values, crosses, begin, begin + size, boxes.data(),
               [&](Span* box) { return ++num_boxes, box + num_columns; });
    std::fill_n(prefixes, num_boxes, 1);
    std::fill_n(chains, num_boxes, hash.key);
    for (int64_t c = 0; c < num_columns; ++c) {
      const uint64_t* from = chains;
      uint64_t* to = combined;
      for (int64_t box = 0; box < num_boxes; ++box) {
        const Span span = boxes[box * num_columns + c];
        const int64_t count = prefixes[box];
        to = Combine(from, count, premixed + span.start, span.count, to);
        from += count;
        prefixes[box] = count * span.count;
      }
      for (int64_t i = 0; i < to - combined; ++i) chains[i] = Mix(combined[i]);
    }
    // The modulus has its own loop, because it cannot be vectorised and would hold Mix back.
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; ++i) out[begin + i] = bucket(chains[i]);
  }
}

}  // namespace
}  // namespace tf_ops::cross::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::cross {

HWY_EXPORT(HashRange);

void HashCrosses(const Columns& columns, const Rows& crosses, const CrossHash& hash, int64_t* out,
                 const Workers& workers) {
  using HWY_NAMESPACE::kStride;
  const Values values(columns);
  const Buffer<uint64_t> premixed(values.count() + kStride);
  std::fill_n(&premixed[values.count()], kStride, 0);
  const auto premix = [&, to = premixed.data()](const Column& column, int64_t i, int64_t value) {
    to[value] = Premix(column.strings ? hash.fingerprint(column.strings[i]) : column.integers[i]);
  };
  values.ForEach(workers, /*integer_ns=*/1.5, /*string_ns=*/10, premix);
  ParallelFor(workers, crosses.num_values(), /*item_ns=*/3, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(HashRange)(columns, values, crosses, premixed.data(), hash, begin, end,
                                    out);
  });
}

}  // namespace tf_ops::cross
#endif  // HWY_ONCE
