#include "cc/lib/embedding/gradient.h"

#include <algorithm>

#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/embedding/gradient.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/embedding/row_sums-inl.h"
#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::embedding::HWY_NAMESPACE {
namespace {

// Copies the gradients of the bags [begin, end) to the same rows of `out`, in the wide type.
void WidenRange(const PooledGradient& lookup, int64_t dim, int64_t begin, int64_t end, void* out) {
  WithFloatType(lookup.type, [&](auto element) {
    using T = decltype(element);
    for (int64_t bag = begin; bag < end; ++bag) {
      const T* from = static_cast<const T*>(lookup.data) + bag * lookup.stride;
      Wide<T>* to = static_cast<Wide<T>*>(out) + bag * dim;
      ForEachVector<Wide<T>>(
          dim, [&](auto d, int64_t j) { hn::StoreU(LoadWide(d, from + j), d, to + j); });
    }
  });
}

void SumPiece(const TableGradient& gradient, int64_t first_use) {
  const auto sum_as = [&](auto number) {
    using W = decltype(number);
    W* out = reinterpret_cast<W*>(gradient.pieces.data()) + first_use / kPieceUses * gradient.dim;
    std::copy_n(RowSums<W>(gradient).OfUses(first_use, first_use + kPieceUses), gradient.dim, out);
  };
  gradient.is_double ? sum_as(double{}) : sum_as(float{});
}

void WriteRange(const TableGradient& gradient, FloatType type, int64_t begin, int64_t end,
                void* out) {
  WithFloatType(type, [&](auto element) {
    using T = decltype(element);
    const RowSums<Wide<T>> sums(gradient);
    for (int64_t row = begin; row < end; ++row) {
      const Wide<T>* from = sums.OfRow(row);
      T* to = static_cast<T*>(out) + row * gradient.dim;
      ForEachVector<Wide<T>>(
          gradient.dim, [&](auto d, int64_t j) { StoreNarrow(hn::LoadU(d, from + j), d, to + j); });
    }
  });
}

}  // namespace
}  // namespace tf_ops::embedding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::embedding {

HWY_EXPORT(WidenRange);
HWY_EXPORT(SumPiece);
HWY_EXPORT(WriteRange);

namespace {

// Makes the gradients of all the bags one matrix of the wide type.
template <class W>
void JoinBags(const std::vector<PooledGradient>& lookups, TableGradient* gradient,
              const Workers& workers) {
  const PooledGradient& first = lookups[0];
  if (lookups.size() == 1 && (gradient->is_double || first.type == FloatType::kFloat32)) {
    gradient->of_bags = first.data;
    gradient->stride = first.stride;
    return;
  }
  const int64_t dim = gradient->stride = gradient->dim;
  int64_t num_bags = 0;
  for (const PooledGradient& lookup : lookups) num_bags += lookup.bags.rows.count();
  char* out = gradient->joined.Reserve(num_bags * dim * sizeof(W));
  gradient->of_bags = out;
  for (const PooledGradient& lookup : lookups) {
    const int64_t count = lookup.bags.rows.count();
    ParallelFor(workers, count, gradient->use_ns(), [&](int64_t begin, int64_t end) {
      HWY_DYNAMIC_DISPATCH(WidenRange)(lookup, dim, begin, end, out);
    });
    out += count * dim * sizeof(W);
  }
}

// Gives each use its weight over its bag's divisor.
template <class W>
void FindFactors(const std::vector<Bags>& lookups, TableGradient* gradient,
                 const Workers& workers) {
  const Transpose& uses = gradient->uses;
  const bool by_position = uses.positions.size() > 0;  // Otherwise a bag has one factor.
  const auto is_sum = [](const Bags& bags) { return bags.combiner == Combiner::kSum; };
  if (!by_position && std::all_of(lookups.begin(), lookups.end(), is_sum)) return;
  const auto count = [&](const Bags& x) { return by_position ? x.ids.size() : x.rows.count(); };
  int64_t size = 0;
  for (const Bags& bags : lookups) size += count(bags);
  const Buffer<W> unsorted(size);
  W* out = unsorted.data();
  for (const Bags& bags : lookups) {
    const W* weights = static_cast<const W*>(bags.weights);
    ParallelForRows(workers, bags.rows, /*value_ns=*/2, [&](int64_t begin, int64_t end) {
      for (int64_t bag = begin; bag < end; ++bag) {
        const double divisor = Divisor<W>(bags, bag);
        const int64_t start = by_position ? bags.rows.start(bag) : bag;
        const int64_t stop = by_position ? bags.rows.end(bag) : bag + 1;
        for (int64_t i = start; i < stop; ++i) out[i] = (weights ? weights[i] : 1.0) / divisor;
      }
    });
    out += count(bags);
  }
  const Buffer<int64_t>& places = by_position ? uses.positions : uses.bags;
  W* factors = reinterpret_cast<W*>(gradient->factors.Reserve(places.size() * sizeof(W)));
  ParallelFor(workers, places.size(), /*item_ns=*/1, [&](int64_t begin, int64_t end) {
    for (int64_t use = begin; use < end; ++use) factors[use] = unsorted[places[use]];
  });
}

template <class W>
void SumPieces(TableGradient* gradient, const Workers& workers) {
  const Rows rows = Rows::Trusted(gradient->uses.splits);
  // Each whole piece holds exactly one of the uses that this loop visits.
  std::vector<int64_t> first_uses;
  for (int64_t use = kPieceUses - 1; use < rows.num_values(); use += kPieceUses) {
    const int64_t row = rows.RowOf(use), first = use - (use - rows.start(row)) % kPieceUses;
    if (first + kPieceUses <= rows.end(row)) first_uses.push_back(first);
  }
  if (first_uses.empty()) return;
  gradient->pieces.Reserve((first_uses.back() / kPieceUses + 1) * gradient->dim * sizeof(W));
  const double piece_ns = kPieceUses * gradient->use_ns();
  ParallelFor(workers, first_uses.size(), piece_ns, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) HWY_DYNAMIC_DISPATCH(SumPiece)(*gradient, first_uses[i]);
  });
}

}  // namespace

Status CollectGradient(const std::vector<PooledGradient>& lookups, int64_t rows, int64_t dim,
                       TableGradient* gradient, const Workers& workers) {
  std::vector<Bags> bags;
  for (const PooledGradient& lookup : lookups) bags.push_back(lookup.bags);
  *gradient = {};
  gradient->dim = dim;
  gradient->is_double = lookups[0].type == FloatType::kFloat64;
  TF_OPS_TRY(TransposeBags(bags, rows, &gradient->uses, workers));
  if (dim == 0 || gradient->uses.ids.size() == 0) return {};
  const auto collect_as = [&](auto number) {
    using W = decltype(number);
    JoinBags<W>(lookups, gradient, workers);
    FindFactors<W>(bags, gradient, workers);
    SumPieces<W>(gradient, workers);
  };
  gradient->is_double ? collect_as(double{}) : collect_as(float{});
  return {};
}

void WriteRows(const TableGradient& gradient, FloatType type, void* out, const Workers& workers) {
  ParallelForSums(gradient, gradient.use_ns(), workers, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(WriteRange)(gradient, type, begin, end, out);
  });
}

void ParallelForSums(const TableGradient& gradient, double row_ns, const Workers& workers,
                     RangeTask task) {
  const Rows uses = Rows::Trusted(gradient.uses.splits);
  if (gradient.dim == 0 || uses.count() == 0) return;
  const double total_ns = uses.count() * row_ns + uses.num_values() * gradient.use_ns();
  ParallelForRows(workers, uses, total_ns / (uses.count() + uses.num_values()), task);
}

}  // namespace tf_ops::embedding
#endif  // HWY_ONCE
