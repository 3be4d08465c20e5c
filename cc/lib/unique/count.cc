#include <algorithm>
#include <atomic>

#include "cc/lib/unique/unique.h"

namespace tf_ops::unique {
namespace {

// Sums in a type that cannot overflow, so that the order of the additions does not matter.
template <class Sum, class Index, class Amount>
Status SumAmounts(const Index* inverse, int64_t size, const Amount& amount, int64_t distinct,
                  Index* counts, const Workers& workers) {
  if (size == 0) return {};
  // Each chunk has its own totals. Together they are no larger than the input.
  Chunks chunks = Divide(workers, size, /*item_ns=*/1);
  chunks.count = std::min<int64_t>({chunks.count, workers.count(), size / distinct});
  Buffer<Sum> totals(chunks.count * distinct);
  workers.Run(chunks.count, [&](int64_t chunk) {
    Sum* own = &totals[chunk * distinct];
    std::fill_n(own, distinct, 0);
    for (int64_t i = chunks.begin(chunk), end = chunks.end(chunk); i < end; ++i) {
      own[inverse[i]] += amount(i);
    }
  });
  const auto total_of = [&](int64_t k) {
    Sum total = 0;
    for (int64_t chunk = 0; chunk < chunks.count; ++chunk) total += totals[chunk * distinct + k];
    return total;
  };
  std::atomic<bool> overflow = false;
  ParallelFor(workers, distinct, /*item_ns=*/chunks.count, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) {
      const Sum total = total_of(k);
      counts[k] = static_cast<Index>(total);
      if (counts[k] != total) overflow = true;
    }
  });
  for (int64_t k = 0; overflow && k < distinct; ++k) {
    if (counts[k] == total_of(k)) continue;
    return InvalidArgument("counts add up to ", static_cast<double>(total_of(k)), " for y[", k,
                           "], which does not fit in out_idx, int", sizeof(Index) * 8);
  }
  return {};
}

}  // namespace

template <class Index>
Status CountItems(const Index* inverse, int64_t size, const Integers* amounts, int64_t distinct,
                  Index* counts, const Workers& workers) {
  if (amounts == nullptr) {
    return SumAmounts<Index>(inverse, size, [](int64_t) { return 1; }, distinct, counts, workers);
  }
  const auto amount = [given = *amounts](int64_t i) { return given[i]; };
  return SumAmounts<__int128_t>(inverse, size, amount, distinct, counts, workers);
}

template Status CountItems(const int32_t*, int64_t, const Integers*, int64_t, int32_t*,
                           const Workers&);
template Status CountItems(const int64_t*, int64_t, const Integers*, int64_t, int64_t*,
                           const Workers&);

}  // namespace tf_ops::unique
