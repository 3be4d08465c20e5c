#include "cc/lib/unique/unique.h"

#include <atomic>

#include "cc/lib/unique/number.h"

namespace tf_ops::unique {

template <class Index>
Status Unique(const Items& items, Index* inverse, Buffer<int64_t>* firsts, const Workers& workers) {
  return WithKeys(items, workers, [&](const uint64_t* keys) {
    *firsts = NumberKeys(keys, items.count, inverse, workers);
    if (items.has_exact_keys()) return true;
    std::atomic<bool> confirmed = true;
    const double item_ns = 10 + static_cast<double>(items.outer) * items.inner;
    ParallelFor(workers, items.count, item_ns, [&](int64_t begin, int64_t end) {
      const auto leader_of = [=, leaders = firsts->data()](int64_t i) {
        return leaders[inverse[i]];
      };
      if (!Confirm(items, begin, end, leader_of)) confirmed = false;
    });
    return confirmed.load();
  });
}

template Status Unique(const Items&, int32_t*, Buffer<int64_t>*, const Workers&);
template Status Unique(const Items&, int64_t*, Buffer<int64_t>*, const Workers&);

}  // namespace tf_ops::unique
