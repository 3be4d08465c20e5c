#include "cc/lib/embedding/transpose.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "cc/base/partition.h"
#include "cc/lib/embedding/pool.h"

namespace tf_ops::embedding {
namespace {

struct Use {
  uint64_t id;
  int64_t position;
};

// A stable radix sort of ids that fit in `bits` bits.
void SortById(Buffer<Use>& uses, int bits, const Workers& workers) {
  if (bits == 0) return;
  // Digits are narrow enough that a histogram stays in L1 and is not much longer than the input.
  const int widest_digit = std::clamp(BitWidth(uses.size()), 4, 11);
  const int passes = (bits + widest_digit - 1) / widest_digit;
  const int digit = (bits + passes - 1) / passes;
  const uint64_t mask = (uint64_t{1} << digit) - 1;
  Buffer<Use> sorted(uses.size());
  for (int shift = 0; shift < bits; shift += digit) {
    const Use* from = uses.data();
    Use* to = sorted.data();
    Partition(
        workers, uses.size(), mask + 1, [=](int64_t i) { return from[i].id >> shift & mask; },
        [=](int64_t i, int64_t place) { to[place] = from[i]; });
    std::swap(uses, sorted);
  }
}

// Fills in the distinct ids and their splits from the first `size` sorted uses.
void FindRuns(const Use* uses, int64_t size, Transpose* transpose, const Workers& workers) {
  const auto starts_run = [=](int64_t i) { return i == 0 || uses[i].id != uses[i - 1].id; };
  const Chunks chunks = Divide(workers, size, /*item_ns=*/1);
  Buffer<int64_t> runs_before(chunks.count + 1);
  workers.Run(chunks.count, [&](int64_t chunk) {
    int64_t runs = 0;
    for (int64_t i = chunks.begin(chunk), end = chunks.end(chunk); i < end; ++i) {
      runs += starts_run(i);
    }
    runs_before[chunk + 1] = runs;
  });
  LengthsToSplits(runs_before);

  const int64_t num_runs = runs_before[chunks.count];
  int64_t* ids = transpose->ids.Reserve(num_runs);
  int64_t* splits = transpose->splits.Reserve(num_runs + 1);
  splits[num_runs] = size;
  workers.Run(chunks.count, [&](int64_t chunk) {
    // Every use is written, and is overwritten unless it starts a run. That avoids a branch.
    int64_t run = runs_before[chunk];
    for (int64_t i = chunks.begin(chunk), last = runs_before[chunk + 1]; run < last; ++i) {
      ids[run] = uses[i].id;
      splits[run] = i;
      run += starts_run(i);
    }
  });
}

template <class Weight>
Status PoolTransposeAs(const Table& gradient, const Bags& bags, const Transpose& transpose,
                       void* out, const Workers& workers) {
  const int64_t num_uses = transpose.bags.size();
  Bags transposed;
  transposed.ids = Integers(transpose.bags.data(), num_uses);
  transposed.rows = Rows::Trusted(transpose.splits);

  Buffer<Weight> coefficients;
  if (bags.weights != nullptr || bags.combiner != Combiner::kSum) {
    Buffer<double> divisors(bags.rows.count());
    ParallelForRows(workers, bags.rows, /*value_ns=*/1, [&](int64_t begin, int64_t end) {
      for (int64_t bag = begin; bag < end; ++bag) divisors[bag] = Divisor<Weight>(bags, bag);
    });
    transposed.weights = coefficients.Reserve(num_uses);
    const auto* weights = static_cast<const Weight*>(bags.weights);
    ParallelFor(workers, num_uses, /*item_ns=*/3, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const double weight = weights ? weights[transpose.positions[i]] : 1;
        coefficients[i] = weight / divisors[transpose.bags[i]];
      }
    });
  }
  return PoolBags(gradient, transposed, out, workers);
}

}  // namespace

Status TransposeBags(const Bags& bags, int64_t table_rows, Transpose* transpose,
                     const Workers& workers) {
  const int64_t size = bags.ids.size();
  // Padding sorts after every row, where it is cut off.
  const uint64_t padding_key = table_rows;
  Buffer<Use> uses(size);
  Buffer<int64_t> bag_of(size);
  std::atomic<bool> ok = true;
  ParallelForRows(workers, bags.rows, /*value_ns=*/2, [&](int64_t begin, int64_t end) {
    for (int64_t bag = begin; bag < end; ++bag) {
      for (int64_t i = bags.rows.start(bag), stop = bags.rows.end(bag); i < stop; ++i) {
        const int64_t id = bags.ids[i];
        const bool padding = bags.IsPadding(id);
        if (!padding && !InTable(id, table_rows)) ok = false;
        uses[i] = {padding ? padding_key : id, i};
        bag_of[i] = bag;
      }
    }
  });
  if (!ok) return CheckIds(bags, table_rows);

  SortById(uses, BitWidth(padding_key), workers);
  const int64_t kept = FirstWhere(size, [&](int64_t i) { return uses[i].id == padding_key; });
  *transpose = {};
  FindRuns(uses.data(), kept, transpose, workers);
  int64_t* positions = transpose->positions.Reserve(kept);
  int64_t* bag_of_use = transpose->bags.Reserve(kept);
  ParallelFor(workers, kept, /*item_ns=*/2, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      positions[i] = uses[i].position;
      bag_of_use[i] = bag_of[uses[i].position];
    }
  });
  return {};
}

Status PoolTranspose(const Table& gradient, const Bags& bags, const Transpose& transpose, void* out,
                     const Workers& workers) {
  return gradient.type == FloatType::kFloat64
             ? PoolTransposeAs<double>(gradient, bags, transpose, out, workers)
             : PoolTransposeAs<float>(gradient, bags, transpose, out, workers);
}

}  // namespace tf_ops::embedding
