// Each step of a sequence waits for the one before. So a few sequences advance together: their
// latencies overlap, and they share each load of the transitions.
#ifndef TF_OPS_LIB_SEQUENCE_GROUPS_H_
#define TF_OPS_LIB_SEQUENCE_GROUPS_H_

#include <cstdint>
#include <mutex>
#include <vector>

#include "cc/base/parallel.h"
#include "cc/lib/sequence/scratch.h"
#include "cc/lib/sequence/sequences.h"

namespace tf_ops {

constexpr int kGroupSize = 4;

// The steps of one row that count: at least one.
struct Sequence {
  int64_t row;
  const int64_t* steps;  // Positions in the batch.
  int64_t length;
};

// At least one sequence, the longest first.
struct Group {
  Sequence sequences[kGroupSize];
  int size = 0;

  const Sequence& operator[](int i) const { return sequences[i]; }
  int64_t longest() const { return sequences[0].length; }
  // How many of the sequences have a step `t`.
  int Reaching(int64_t t) const {
    int count = size;
    while (count > 0 && sequences[count - 1].length <= t) --count;
    return count;
  }
};

// Runs of consecutive rows, each of which one thread works through in order.
class Blocks {
 public:
  // `kept` are the rows of sequences.KeptSplits(), and a step takes roughly `step_ns`. Blocks hold
  // whole groups, unless that would leave some of `threads` idle, and at least `least_steps`.
  Blocks(const Sequences& sequences, const Rows& kept, double step_ns, int threads,
         int64_t least_steps = 0);

  int64_t count() const { return static_cast<int64_t>(starts_.size()) - 1; }

  // Rows without a step that counts are in no group.
  using Task = FunctionRef<void(const Group& group, int64_t block, Scratch& scratch)>;
  void ForEachGroup(const Workers& workers, Task task) const;

 private:
  void WorkThrough(int64_t block, Scratch& scratch, Task task) const;

  const Sequences& sequences_;
  const Rows& kept_;
  const double step_ns_;
  std::vector<int64_t> starts_;
};

// Of the errors that threads meet, the one in the first row.
class FirstError {
 public:
  // Returns whether `status` is ok.
  bool Check(int64_t row, Status status);
  const Status& status() const { return status_; }

 private:
  std::mutex mutex_;
  int64_t row_ = INT64_MAX;
  Status status_;
};

}  // namespace tf_ops

#endif  // TF_OPS_LIB_SEQUENCE_GROUPS_H_
