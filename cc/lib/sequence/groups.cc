#include "cc/lib/sequence/groups.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace tf_ops {
namespace {

constexpr double kShortestBlockNs = 10'000;

}  // namespace

Blocks::Blocks(const Sequences& sequences, const Rows& kept, double step_ns, int threads,
               int64_t least_steps)
    : sequences_(sequences), kept_(kept), step_ns_(step_ns), starts_{0} {
  least_steps = std::max<int64_t>(least_steps, 1 + kShortestBlockNs / step_ns);
  const int64_t fair_share = kept.num_values() / threads;
  int64_t steps = 0, members = 0;
  for (int64_t row = 0; row + 1 < kept.count(); ++row) {
    steps += kept.length(row);
    members += kept.length(row) > 0;
    if (steps >= least_steps && (members % kGroupSize == 0 || steps >= fair_share)) {
      starts_.push_back(row + 1);
      steps = members = 0;
    }
  }
  starts_.push_back(kept.count());
}

void Blocks::ForEachGroup(const Workers& workers, Task task) const {
  const int64_t worthwhile = Divide(workers, kept_.num_values(), step_ns_).count;
  std::atomic<int64_t> next = 0;
  workers.Run(std::min<int64_t>({worthwhile, count(), workers.count()}), [&](int64_t) {
    Scratch scratch;
    for (int64_t block; (block = next++) < count();) WorkThrough(block, scratch, task);
  });
}

void Blocks::WorkThrough(int64_t block, Scratch& scratch, Task task) const {
  for (int64_t row = starts_[block], end = starts_[block + 1]; row < end;) {
    scratch.Reset();
    Group group;
    for (; row < end && group.size < kGroupSize; ++row) {
      const int64_t length = kept_.length(row);
      if (length == 0) continue;
      int64_t* steps = scratch.Take<int64_t>(length);
      sequences_.KeptSteps(row, length, steps);
      int place = group.size++;
      for (; place > 0 && group[place - 1].length < length; --place) {
        group.sequences[place] = group[place - 1];
      }
      group.sequences[place] = {row, steps, length};
    }
    if (group.size > 0) task(group, block, scratch);
  }
}

bool FirstError::Check(int64_t row, Status status) {
  if (status.ok()) return true;
  const std::lock_guard lock(mutex_);
  if (row < row_) row_ = row, status_ = std::move(status);
  return false;
}

}  // namespace tf_ops
