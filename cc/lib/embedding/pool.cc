#include "cc/lib/embedding/pool.h"

#include <algorithm>
#include <cstring>

#include "cc/base/jobs.h"
#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/embedding/pool.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/embedding/lookup-inl.h"
#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::embedding::HWY_NAMESPACE {
namespace {

// A tile is the run of columns whose sums stay in registers for a whole bag.
constexpr int kTileVectors = 8;
constexpr int64_t kIdsAhead = 64;

enum class Reduction { kSum, kWeightedSum, kMax };

// The storage types of quantized tables: a byte has one code, or two.
using Code = uint8_t;
enum class CodePair : uint8_t {};

// One thread's share of the work. `ids` starts at position `first_id` of the bags.
struct Task {
  const Table& table;
  const Bags& bags;
  const int64_t* ids;
  int64_t first_id;
  int64_t num_ids;
  void* out;
  int64_t out_stride;
};

// A range of `width` columns. It starts at `column` in the result, and at element `stored` in a row
// of the table. The two differ for the high nibbles of a 4-bit table.
struct Columns {
  int64_t column;
  int64_t stored;
  int64_t width;
  int code_mask;  // Selects the nibble of each CodePair that holds these columns.
};

// Pools a tile for the bags [begin, end). Returns false on a bad id.
// The last vector ends where the tile does, so it may overlap the one before. Both compute the
// same values there, and no width needs a mask or a scalar tail.
template <class T, class D, int kVectors, Reduction kReduction>
bool PoolTile(const Task& task, int64_t begin, int64_t end, const Columns& tile) {
  using W = Wide<T>;
  constexpr bool kQuantized = sizeof(T) == 1, kPaired = std::is_same_v<T, CodePair>;
  const D d;
  constexpr int kLanes = hn::MaxLanes(d);
  constexpr size_t kBytes = kVectors * kLanes * sizeof(T);
  const int64_t last_offset = tile.width - kLanes;
  const auto offset = [&](int v) { return v == kVectors - 1 ? last_offset : v * kLanes; };

  const Bags& bags = task.bags;
  const int64_t rows = task.table.rows, last_id = task.num_ids - 1;
  const size_t row_bytes = task.table.row_bytes();
  const int64_t ahead = PrefetchDistance(kBytes);
  const int64_t padding = bags.padding_id.value_or(-1);
  const int64_t* ids = task.ids;
  // A table without rows may have no address.
  const T* table = static_cast<const T*>(task.table.data) + (rows > 0 ? tile.stored : 0);
  // The last byte of a row that the tile needs, which may be on one more cache line.
  const size_t last_byte = (kQuantized ? row_bytes - tile.stored : tile.width * sizeof(T)) - 1;
  const bool straddles = kQuantized || (row_bytes % kCacheLine != 0 && kCacheLine % row_bytes != 0);
  const W* weights = static_cast<const W*>(bags.weights);
  const bool divides = bags.combiner == Combiner::kMean || bags.combiner == Combiner::kSqrtN;
  const auto prefetch = [&](int64_t i) __attribute__((always_inline)) {
    const uintptr_t coming = RowAddress(table, ids[i], row_bytes);
    for (size_t byte = 0; byte < kBytes; byte += kCacheLine) PrefetchLine(coming + byte);
    if (straddles) PrefetchLine(coming + last_byte);
  };
  // Nothing runs ahead of a task's first rows, and a small batch has no others.
  if (bags.rows.start(begin) == task.first_id) {
    for (int64_t i = 0; i < std::min(ahead, task.num_ids); ++i) prefetch(i);
  }

  for (int64_t bag = begin; bag < end; ++bag) {
    hn::Vec<D> pooled[kVectors];
    for (auto& v : pooled) {
      v = hn::Set(d, kReduction == Reduction::kMax ? -std::numeric_limits<W>::infinity() : 0);
    }
    W offsets = 0;  // A quantized row has one offset for all columns, so offsets are summed apart.
    int64_t i = bags.rows.start(bag) - task.first_id;
    const int64_t stop = bags.rows.end(bag) - task.first_id;
    int64_t kept = stop - i;
    for (; i < stop; ++i) {
      // The prefetches run ahead into the following bags.
      prefetch(std::min(i + ahead, last_id));
      // The ids are prefetched too, because Intel's prefetcher falls behind among so many misses.
      PrefetchLine(RowAddress(ids, i + ahead + kIdsAhead, sizeof(*ids)));

      const int64_t id = ids[i];
      if (HWY_UNLIKELY(!InTable(id, rows) || id == padding)) {
        if (!bags.IsPadding(id)) return false;
        --kept;
        continue;
      }
      const T* row = table + id * (row_bytes / sizeof(T));
      W weight = kReduction == Reduction::kWeightedSum ? weights[task.first_id + i] : 1;
      RowScale scale{};
      if constexpr (kQuantized) {
        std::memcpy(&scale, row + last_byte + 1 - sizeof(scale), sizeof(scale));
        offsets += weight * scale.offset;
        // High nibbles are not shifted down, so they come 16 times too large.
        weight *= scale.scale * (kPaired && tile.code_mask == 0xF0 ? 1.0f / 16 : 1);
      }
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) {
        hn::Vec<D> x;
        if constexpr (kQuantized) {
          const hn::RebindToSigned<D> di;
          const Code* codes = reinterpret_cast<const Code*>(row) + offset(v);
          const auto bytes = hn::PromoteTo(di, hn::LoadU(hn::Rebind<Code, D>(), codes));
          x = hn::ConvertTo(d, kPaired ? hn::And(bytes, hn::Set(di, tile.code_mask)) : bytes);
        } else {
          x = LoadWide(d, row + offset(v));
        }
        if constexpr (kReduction == Reduction::kMax) {
          if constexpr (kQuantized) x = hn::MulAdd(hn::Set(d, weight), x, hn::Set(d, scale.offset));
          pooled[v] = hn::IfThenElse(hn::Or(hn::Gt(x, pooled[v]), hn::IsNaN(x)), x, pooled[v]);
        } else if constexpr (kReduction == Reduction::kWeightedSum || kQuantized) {
          pooled[v] = hn::MulAdd(hn::Set(d, weight), x, pooled[v]);
        } else {
          pooled[v] = hn::Add(pooled[v], x);
        }
      }
    }

    if constexpr (kReduction == Reduction::kMax) {
      if (kept == 0) {
        for (auto& v : pooled) v = hn::Zero(d);
      }
    } else {
      if constexpr (kQuantized) {
        for (auto& v : pooled) v = hn::Add(v, hn::Set(d, offsets));
      }
      if (divides) {
        const auto divisor = hn::Set(d, static_cast<W>(Divisor<W>(bags, bag)));
        for (auto& v : pooled) v = hn::Div(v, divisor);
      }
    }
    using Out = std::conditional_t<kQuantized, float, T>;
    Out* out = static_cast<Out*>(task.out) + bag * task.out_stride + tile.column;
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) StoreNarrow(pooled[v], d, out + offset(v));
  }
  return true;
}

// Pools the columns tile by tile. If they do not fill one vector of D, it uses narrower vectors.
template <class T, Reduction kReduction, class D = hn::ScalableTag<Wide<T>>,
          int kMostVectors = kTileVectors>
bool PoolColumns(const Task& task, int64_t begin, int64_t end, const Columns& all) {
  constexpr int64_t kLanes = hn::MaxLanes(D()), kTile = kMostVectors * kLanes;
  if constexpr (kLanes > 1) {
    if (all.width < kLanes) {
      return PoolColumns<T, kReduction, hn::Half<D>, (kLanes > 2 ? 2 : 1)>(task, begin, end, all);
    }
  }
  for (int64_t done = 0; done < all.width; done += kTile) {
    const int64_t width = std::max(kLanes, std::min(kTile, all.width - done));
    const int64_t skip = std::min(done, all.width - width);
    const Columns tile{all.column + skip, all.stored + skip, width, all.code_mask};
    const bool ok = WithConstant<kMostVectors>(hwy::DivCeil(width, kLanes), [&](auto vectors) {
      return PoolTile<T, D, vectors, kReduction>(task, begin, end, tile);
    });
    if (!ok) return false;
  }
  return true;
}

template <class T>
bool PoolAs(const Task& task, int64_t begin, int64_t end) {
  const auto pool = task.bags.combiner == Combiner::kMax ? PoolColumns<T, Reduction::kMax>
                    : task.bags.weights                  ? PoolColumns<T, Reduction::kWeightedSum>
                                                         : PoolColumns<T, Reduction::kSum>;
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<Wide<T>>());
  const Table& table = task.table;
  const int64_t high = table.bits == 4 ? table.dim / 2 : 0, low = table.dim - high;
  // With several tiles, finish a few bags while their rows are in the cache.
  int64_t step = end - begin;
  if (high > 0 || low > kTileVectors * kLanes) {
    const double bag_bytes = (1.0 + 1.0 * task.num_ids / step) * table.row_bytes();
    step = 1 + static_cast<int64_t>(8192 / bag_bytes);
  }
  for (int64_t bag = begin; bag < end; bag += step) {
    const int64_t stop = std::min(bag + step, end);
    if (!pool(task, bag, stop, {0, 0, low, 0x0F})) return false;
    if (high > 0 && !pool(task, bag, stop, {low, 0, high, 0xF0})) return false;
  }
  return true;
}

// Whether each bag is just its one row of float32, as for most features of a ranking model.
bool AreSingleRows(const Table& table, const Bags& bags) {
  const bool has_one_each = !bags.rows.is_ragged() && bags.rows.length(0) == 1;
  const bool is_plain = table.bits == 0 && table.type == FloatType::kFloat32 && !bags.weights;
  const bool fills_a_vector = table.dim >= int64_t{hn::MaxLanes(hn::ScalableTag<float>())};
  return has_one_each && is_plain && fills_a_vector && bags.combiner != Combiner::kMax;
}

bool CopySingleRows(const Task& task) {
  const hn::ScalableTag<float> d;
  const int64_t dim = task.table.dim, rows = task.table.rows, last_vector = dim - hn::Lanes(d);
  const size_t row_bytes = task.table.row_bytes();
  const int64_t ahead = PrefetchDistance(row_bytes);
  const float* table = static_cast<const float*>(task.table.data);
  float* out = static_cast<float*>(task.out) + task.first_id * task.out_stride;
  for (int64_t i = 0; i < std::min(ahead, task.num_ids); ++i) {
    PrefetchRow(table, task.ids[i], row_bytes);
  }
  for (int64_t i = 0; i < task.num_ids; ++i) {
    if (i + ahead < task.num_ids) PrefetchRow(table, task.ids[i + ahead], row_bytes);
    const int64_t id = task.ids[i];
    float* const to = out + i * task.out_stride;
    if (task.bags.IsPadding(id)) {
      std::fill_n(to, dim, 0.0f);
      continue;
    }
    if (!InTable(id, rows)) return false;
    // Adding zero turns -0.0 into 0.0, as a longer bag's sum does.
    const auto copy = [&](int64_t j) {
      hn::StoreU(hn::Add(hn::LoadU(d, table + id * dim + j), hn::Zero(d)), d, to + j);
    };
    for (int64_t j = 0; j < last_vector; j += hn::Lanes(d)) copy(j);
    copy(last_vector);
  }
  return true;
}

bool PoolRange(const Table& table, const Bags& bags, int64_t begin, int64_t end, void* out,
               int64_t out_stride) {
  const int64_t first_id = bags.rows.start(begin), num_ids = bags.rows.start(end) - first_id;
  Task task{table, bags, bags.ids.as_int64(), first_id, num_ids, out, out_stride};
  Buffer<int64_t> widened;
  if (task.ids != nullptr) {
    task.ids += first_id;
  } else {
    task.ids = widened.Reserve(num_ids);
    for (int64_t i = 0; i < num_ids; ++i) widened[i] = bags.ids[first_id + i];
  }
  if (AreSingleRows(table, bags)) return CopySingleRows(task);
  if (table.bits == 8) return PoolAs<Code>(task, begin, end);
  if (table.bits == 4) return PoolAs<CodePair>(task, begin, end);
  return WithFloatType(table.type,
                       [&](auto element) { return PoolAs<decltype(element)>(task, begin, end); });
}

}  // namespace
}  // namespace tf_ops::embedding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::embedding {

HWY_EXPORT(PoolRange);

static Status PoolStrided(const Table& table, const Bags& bags, void* out, int64_t out_stride,
                          const Workers& workers) {
  if (table.dim == 0) return CheckIds(bags, table.rows);
  return ParallelForBags(table, bags, workers, [&](int64_t begin, int64_t end) {
    return HWY_DYNAMIC_DISPATCH(PoolRange)(table, bags, begin, end, out, out_stride);
  });
}

Status PoolBags(const Table& table, const Bags& bags, void* out, const Workers& workers) {
  return PoolStrided(table, bags, out, table.dim, workers);
}

Status PoolSideBySide(const std::vector<Table>& tables, const std::vector<Bags>& bags, void* out,
                      const Workers& workers) {
  std::vector<int64_t> columns = {0};
  std::vector<double> job_ns;
  for (size_t i = 0; i < tables.size(); ++i) {
    columns.push_back(columns.back() + tables[i].dim);
    job_ns.push_back((bags[i].ids.size() + bags[i].rows.count()) * tables[i].row_ns());
  }
  return RunJobs(workers, job_ns, [&](int64_t i, const Workers& own) -> Status {
    if (bags[i].rows.count() == 0) return {};
    void* first = static_cast<char*>(out) + columns[i] * tables[i].value_bytes();
    return PoolStrided(tables[i], bags[i], first, columns.back(), own);
  });
}

}  // namespace tf_ops::embedding
#endif  // HWY_ONCE
