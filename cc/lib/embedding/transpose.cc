#include "cc/lib/embedding/transpose.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "cc/base/partition.h"

namespace tf_ops::embedding {
namespace {

// The sort moves half the bytes if Index can be 32 bits wide.
template <class Index>
struct Use {
  Index id;
  Index source;  // The use's bag, or its position if that is wanted too.
};

// Writes a use for each id. Padding gets the id `table_rows`, which sorts after every row.
// `bag_of` is null, or gets the bag at each position. Returns false on a bad id.
template <class Index>
bool ListUses(const Bags& bags, int64_t table_rows, int64_t first_bag, int64_t first_position,
              Use<Index>* uses, Index* bag_of, const Workers& workers) {
  std::atomic<bool> all_ok = true;
  ParallelForRows(workers, bags.rows, /*value_ns=*/1, [&](int64_t begin, int64_t end) {
    // Local copies stay in registers across the stores.
    const Integers ids = bags.ids;
    const int64_t rows = table_rows, padding = bags.padding_id.value_or(-1);
    bool ok = true;
    int64_t i = bags.rows.start(begin);
    for (int64_t bag = begin; bag < end; ++bag) {
      const Index number = first_bag + bag;
      for (const int64_t stop = bags.rows.end(bag); i < stop; ++i) {
        int64_t id = ids[i];
        if (!InTable(id, rows) || id == padding) {
          ok &= bags.IsPadding(id);
          id = rows;
        }
        const Index position = first_position + i;
        uses[position] = {static_cast<Index>(id), bag_of ? position : number};
        if (bag_of) bag_of[position] = number;
      }
    }
    if (!ok) all_ok = false;
  });
  return all_ok;
}

// A stable radix sort of ids that fit in `bits` bits.
template <class Index>
void SortById(Buffer<Use<Index>>& uses, int bits, const Workers& workers) {
  const auto by_id = [](Use<Index> a, Use<Index> b) { return a.id < b.id; };
  if (std::is_sorted(uses.data(), uses.data() + uses.size(), by_id)) return;
  // Digits are narrow enough that a histogram stays in L1 and is not much longer than the input.
  const int widest_digit = std::clamp(BitWidth(uses.size()), 4, 11);
  const int passes = (bits + widest_digit - 1) / widest_digit;
  const int digit = (bits + passes - 1) / passes;
  const Index mask = (Index{1} << digit) - 1;
  Buffer<Use<Index>> sorted(uses.size());
  for (int shift = 0; shift < bits; shift += digit) {
    const Use<Index>* from = uses.data();
    Use<Index>* to = sorted.data();
    Partition(
        workers, uses.size(), mask + 1, [=](int64_t i) { return from[i].id >> shift & mask; },
        [=](int64_t i, int64_t place) { to[place] = from[i]; });
    std::swap(uses, sorted);
  }
}

// Fills in the transpose from the first `size` sorted uses.
template <class Index>
void FindRuns(const Use<Index>* uses, int64_t size, const Index* bag_of, Transpose* transpose,
              const Workers& workers) {
  const auto starts_run = [=](int64_t i) { return i == 0 || uses[i].id != uses[i - 1].id; };
  const Chunks chunks = Divide(workers, size, /*item_ns=*/2);
  Buffer<int64_t> runs_before(chunks.count + 1);
  int64_t* bags = transpose->bags.Reserve(size);
  int64_t* positions = bag_of ? transpose->positions.Reserve(size) : nullptr;
  workers.Run(chunks.count, [&](int64_t chunk) {
    const int64_t begin = chunks.begin(chunk), end = chunks.end(chunk);
    int64_t runs = begin == 0 && end > 0;
    for (int64_t i = std::max<int64_t>(begin, 1); i < end; ++i) {
      runs += uses[i].id != uses[i - 1].id;
    }
    runs_before[chunk + 1] = runs;
    int64_t* sources = bag_of ? positions : bags;
    for (int64_t i = begin; i < end; ++i) sources[i] = uses[i].source;
    for (int64_t i = begin; bag_of && i < end; ++i) bags[i] = bag_of[positions[i]];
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
      splits[run] = i;
      run += starts_run(i);
    }
    for (int64_t r = runs_before[chunk]; r < run; ++r) ids[r] = uses[splits[r]].id;
  });
}

template <class Index>
Status TransposeAs(const std::vector<Bags>& lookups, int64_t table_rows, int64_t size,
                   Transpose* transpose, const Workers& workers) {
  const bool wants_positions = std::any_of(lookups.begin(), lookups.end(), [](const Bags& bags) {
    return bags.weights != nullptr || bags.combiner == Combiner::kMax;
  });
  Buffer<Use<Index>> uses(size);
  Buffer<Index> bags_by_position;
  Index* bag_of = wants_positions ? bags_by_position.Reserve(size) : nullptr;
  int64_t first_bag = 0, first_position = 0;
  for (const Bags& bags : lookups) {
    if (bags.ids.size() > 0 &&
        !ListUses(bags, table_rows, first_bag, first_position, uses.data(), bag_of, workers)) {
      return CheckIds(bags, table_rows);
    }
    first_bag += bags.rows.count();
    first_position += bags.ids.size();
  }
  SortById(uses, BitWidth(table_rows), workers);
  const Index padding = table_rows;
  const int64_t kept = FirstWhere(size, [&](int64_t i) { return uses[i].id == padding; });
  *transpose = {};
  FindRuns(uses.data(), kept, bag_of, transpose, workers);
  return {};
}

}  // namespace

Status TransposeBags(const std::vector<Bags>& lookups, int64_t table_rows, Transpose* transpose,
                     const Workers& workers) {
  int64_t size = 0;
  double num_bags = 0;
  for (const Bags& bags : lookups) {
    size += bags.ids.size();
    num_bags += bags.rows.count();
  }
  if (lookups.size() > 1 && !FitsInMemory(num_bags)) return TooLarge("the bags", num_bags);
  const bool is_narrow = std::max(table_rows, size) <= UINT32_MAX && num_bags <= UINT32_MAX;
  const auto run = is_narrow ? TransposeAs<uint32_t> : TransposeAs<uint64_t>;
  return run(lookups, table_rows, size, transpose, workers);
}

}  // namespace tf_ops::embedding
