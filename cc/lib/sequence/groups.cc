#include "cc/lib/sequence/groups.h"

#include <algorithm>
#include <numeric>
#include <thread>
#include <unordered_map>
#include <utility>

#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/sequence/groups.cc"
#include "hwy/foreach_target.h"

#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {
namespace {

using namespace simd::HWY_NAMESPACE;

int VectorBytes() { return hn::Lanes(hn::ScalableTag<uint8_t>()); }

}  // namespace
}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::sequence {
namespace {

HWY_EXPORT(VectorBytes);

constexpr double kShortestBlockNs = 10'000;

// Returns the rows that have steps, the longest first. It is a counting sort.
std::vector<int64_t> LongestFirst(const Rows& rows) {
  int64_t longest = 0, shortest = INT64_MAX;
  for (int64_t row = 0; row < rows.count(); ++row) {
    longest = std::max(longest, rows.length(row));
    shortest = std::min(shortest, rows.length(row));
  }
  if (longest == 0) return {};
  std::vector<int64_t> order(rows.count()), places(longest - shortest + 2);
  for (int64_t row = 0; row < rows.count(); ++row) ++places[longest - rows.length(row) + 1];
  std::partial_sum(places.begin(), places.end(), places.begin());
  const int64_t with_steps = shortest == 0 ? places[longest] : rows.count();
  for (int64_t row = 0; row < rows.count(); ++row) {
    order[places[longest - rows.length(row)]++] = row;
  }
  order.resize(with_steps);
  return order;
}

}  // namespace

template <class T>
LaneOffer LanesFor(int64_t states) {
  const int lanes = HWY_DYNAMIC_DISPATCH(VectorBytes)() / sizeof(T);
  if (lanes < kFewSequences || states > kMostVectorsOfStates * lanes) return {};
  return {lanes, (2 + 0.2 * states) / lanes};
}

template LaneOffer LanesFor<float>(int64_t);
template LaneOffer LanesFor<double>(int64_t);

Blocks::Blocks(const Sequences& sequences, const Rows& kept, const Plan& plan)
    : sequences_(sequences), kept_(kept), order_(LongestFirst(kept)) {
  const double least_ns = std::max(kShortestBlockNs, plan.least_steps * plan.step_ns);
  double block_ns = 0;
  const auto add = [&](const Members& members, double steps) {
    if (block_ns >= least_ns) starts_.push_back(groups_.size()), block_ns = 0;
    groups_.push_back(members);
    block_ns += steps * plan.step_ns;
    total_ns_ += steps * plan.step_ns;
  };
  const double fair_share =
      std::max<double>(kept.num_values() / plan.threads, least_ns / plan.step_ns);

  for (const int64_t *rows = order_.data(), *end = rows + order_.size(); rows < end;) {
    const int lanes = std::min<int64_t>(plan.offer.lanes, end - rows);
    int64_t steps = 0;
    for (int i = 0; i < lanes; ++i) steps += kept.length(rows[i]);
    // Every lane runs for as many steps as the longest sequence has.
    const double steps_in_lanes = plan.offer.cost * plan.offer.lanes * kept.length(rows[0]);
    if (steps > steps_in_lanes) {
      add({rows, lanes, true}, steps_in_lanes);
      rows += lanes;
      continue;
    }
    // Lanes do not pay here. The next few rows form one group, unless that would leave threads
    // idle.
    for (const int64_t* last = rows + std::min<int64_t>(kFewSequences, end - rows); rows < last;) {
      int size = 0;
      for (steps = 0; rows + size < last && steps < fair_share;) steps += kept.length(rows[size++]);
      add({rows, size, false}, steps);
      rows += size;
    }
  }
  starts_.push_back(groups_.size());
}

void Blocks::ForEachGroup(const Workers& workers, Task task) const {
  const auto run_block = [&](int64_t block, Scratch& scratch) {
    for (size_t i = starts_[block]; i < starts_[block + 1]; ++i) {
      scratch.Reset();
      task(GroupOf(groups_[i], scratch), block, scratch);
    }
  };
  if (Divide(workers, count(), total_ns_ / count()).count <= 1) {
    Scratch scratch;
    for (int64_t block = 0; block < count(); ++block) run_block(block, scratch);
    return;
  }
  // Each thread keeps its scratch from block to block, because that memory is in its cache.
  std::mutex mutex;
  std::unordered_map<std::thread::id, Scratch> scratches;
  workers.Run(count(), [&](int64_t block) {
    std::unique_lock lock(mutex);
    Scratch& scratch = scratches[std::this_thread::get_id()];
    lock.unlock();
    run_block(block, scratch);
  });
}

Group Blocks::GroupOf(const Members& members, Scratch& scratch) const {
  Group group;
  group.size = members.size, group.in_lanes = members.in_lanes;
  const Table<int64_t> steps = scratch.Take<int64_t>(members.size, kept_.length(members.rows[0]));
  for (int i = 0; i < members.size; ++i) {
    const int64_t row = members.rows[i], length = kept_.length(row);
    sequences_.KeptSteps(row, length, steps[i]);
    group.sequences[i] = {row, steps[i], length};
  }
  return group;
}

bool FirstError::Check(int64_t row, Status status) {
  if (status.ok()) return true;
  const std::lock_guard lock(mutex_);
  if (row < row_) row_ = row, status_ = std::move(status);
  return false;
}

}  // namespace tf_ops::sequence
#endif  // HWY_ONCE
