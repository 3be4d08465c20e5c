#include "cc/lib/embedding/pool.h"

#include <algorithm>

#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/embedding/pool.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/embedding/lookup-inl.h"
#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::HWY_NAMESPACE {
namespace {

// A tile is the run of columns whose sums stay in registers for a whole bag.
constexpr int kTileVectors = 8;

enum class Reduction { kSum, kWeightedSum, kMax };

// One thread's share of the work. `ids` starts at position `first_id` of the bags.
struct Task {
  const Table& table;
  const Bags& bags;
  const int64_t* ids;
  int64_t first_id;
  int64_t num_ids;
  void* out;
};

// Pools `width` columns from `column` on, for the bags [begin, end). Returns false on a bad id.
// The last vector ends where the tile does, so it may overlap the one before. Both compute the
// same values there, and no width needs a mask or a scalar tail.
template <class T, class D, int kVectors, Reduction kReduction>
bool PoolTile(const Task& task, int64_t begin, int64_t end, int64_t column, int64_t width) {
  using W = Wide<T>;
  const D d;
  constexpr int kLanes = hn::MaxLanes(d);
  constexpr size_t kBytes = kVectors * kLanes * sizeof(T);
  const int64_t last_offset = width - kLanes;
  const auto offset = [&](int v) { return v == kVectors - 1 ? last_offset : v * kLanes; };

  const Bags& bags = task.bags;
  const int64_t rows = task.table.rows, dim = task.table.dim, last_id = task.num_ids - 1;
  const int64_t padding = bags.padding_id.value_or(-1);
  const int64_t* ids = task.ids;
  const T* table = static_cast<const T*>(task.table.data) + column;
  const W* weights = static_cast<const W*>(bags.weights);
  const bool divides = bags.combiner == Combiner::kMean || bags.combiner == Combiner::kSqrtN;

  for (int64_t bag = begin; bag < end; ++bag) {
    hn::Vec<D> pooled[kVectors];
    for (auto& v : pooled) {
      v = hn::Set(d, kReduction == Reduction::kMax ? -std::numeric_limits<W>::infinity() : 0);
    }
    int64_t i = bags.rows.start(bag) - task.first_id;
    const int64_t stop = bags.rows.end(bag) - task.first_id;
    int64_t kept = stop - i;
    for (; i < stop; ++i) {
      // Runs on into the next bags.
      PrefetchRow(table, ids[std::min(i + PrefetchDistance(kBytes), last_id)], dim, kBytes);
      const int64_t id = ids[i];
      if (HWY_UNLIKELY(!InTable(id, rows) || id == padding)) {
        if (!bags.IsPadding(id)) return false;
        --kept;
        continue;
      }
      const T* row = table + id * dim;
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) {
        const auto x = LoadWide(d, row + offset(v));
        if constexpr (kReduction == Reduction::kSum) {
          pooled[v] = hn::Add(pooled[v], x);
        } else if constexpr (kReduction == Reduction::kWeightedSum) {
          pooled[v] = hn::MulAdd(hn::Set(d, weights[task.first_id + i]), x, pooled[v]);
        } else {
          pooled[v] = hn::IfThenElse(hn::Or(hn::Gt(x, pooled[v]), hn::IsNaN(x)), x, pooled[v]);
        }
      }
    }

    if constexpr (kReduction == Reduction::kMax) {
      if (kept == 0) {
        for (auto& v : pooled) v = hn::Zero(d);
      }
    } else if (divides) {
      const auto divisor = hn::Set(d, static_cast<W>(Divisor<W>(bags, bag)));
      for (auto& v : pooled) v = hn::Div(v, divisor);
    }
    T* out = static_cast<T*>(task.out) + bag * dim + column;
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) StoreNarrow(pooled[v], d, out + offset(v));
  }
  return true;
}

// Cuts the rows into tiles, of narrower vectors if a row is shorter than D.
template <class T, Reduction kReduction, class D = hn::ScalableTag<Wide<T>>,
          int kMostVectors = kTileVectors>
bool PoolColumns(const Task& task, int64_t begin, int64_t end) {
  constexpr int64_t kLanes = hn::MaxLanes(D()), kTile = kMostVectors * kLanes;
  const int64_t dim = task.table.dim;
  if constexpr (kLanes > 1) {
    if (dim < kLanes) {
      return PoolColumns<T, kReduction, hn::Half<D>, (kLanes > 2 ? 2 : 1)>(task, begin, end);
    }
  }
  // With several tiles, finish a bag while its rows are in the cache.
  const int64_t step = dim <= kTile ? end - begin : 1;
  for (int64_t bag = begin; bag < end; bag += step) {
    for (int64_t column = 0; column < dim; column += kTile) {
      const int64_t width = std::min(kTile, dim - column);
      const bool ok = WithConstant<kMostVectors>(hwy::DivCeil(width, kLanes), [&](auto vectors) {
        return PoolTile<T, D, vectors, kReduction>(task, bag, bag + step, column, width);
      });
      if (!ok) return false;
    }
  }
  return true;
}

bool PoolRange(const Table& table, const Bags& bags, int64_t begin, int64_t end, void* out) {
  const int64_t first_id = bags.rows.start(begin), num_ids = bags.rows.start(end) - first_id;
  Task task{table, bags, bags.ids.as_int64(), first_id, num_ids, out};
  Buffer<int64_t> widened;
  if (task.ids != nullptr) {
    task.ids += first_id;
  } else {
    task.ids = widened.Reserve(num_ids);
    for (int64_t i = 0; i < num_ids; ++i) widened[i] = bags.ids[first_id + i];
  }
  return WithFloatType(table.type, [&](auto element) {
    using T = decltype(element);
    if (bags.combiner == Combiner::kMax) return PoolColumns<T, Reduction::kMax>(task, begin, end);
    if (bags.weights) return PoolColumns<T, Reduction::kWeightedSum>(task, begin, end);
    return PoolColumns<T, Reduction::kSum>(task, begin, end);
  });
}

}  // namespace
}  // namespace tf_ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops {

HWY_EXPORT(PoolRange);

Status PoolBags(const Table& table, const Bags& bags, void* out, const Workers& workers) {
  if (table.dim == 0) return CheckIds(bags, table.rows);
  return ParallelForBags(table, bags, workers, [&](int64_t begin, int64_t end) {
    return HWY_DYNAMIC_DISPATCH(PoolRange)(table, bags, begin, end, out);
  });
}

}  // namespace tf_ops
#endif  // HWY_ONCE
