// Each step of a sequence waits for the one before. So several sequences advance together: their
// latencies overlap, and they share each load of the transitions.
#ifndef TF_OPS_LIB_SEQUENCE_GROUPS_H_
#define TF_OPS_LIB_SEQUENCE_GROUPS_H_

#include <cstdint>
#include <mutex>
#include <vector>

#include "cc/base/parallel.h"
#include "cc/lib/sequence/scratch.h"
#include "cc/lib/sequence/sequences.h"

namespace tf_ops::sequence {

// A group has up to kFewSequences if each vector holds the states of one sequence. A group "in
// lanes" has one sequence in each lane of a vector, and so up to kMostSequences.
constexpr int kFewSequences = 4;
constexpr int kMostSequences = 16;
// Once the states fill more than this many vectors, putting sequences in lanes gains nothing.
constexpr int kMostVectorsOfStates = 3;

// The steps of one row that count: at least one.
struct Sequence {
  int64_t row;
  const int64_t* steps;  // Positions in the batch.
  int64_t length;

  bool has_holes() const { return steps[length - 1] - steps[0] >= length; }
};

// At least one sequence, the longest first.
struct Group {
  Sequence sequences[kMostSequences];
  int size = 0;
  bool in_lanes = false;  // See lanes-inl.h.

  const Sequence& operator[](int i) const { return sequences[i]; }
  int64_t longest() const { return sequences[0].length; }
  Group Only(int i) const { return {{sequences[i]}, 1}; }
  // How many of the sequences have a step `t`.
  int Reaching(int64_t t) const {
    int count = size;
    while (count > 0 && sequences[count - 1].length <= t) --count;
    return count;
  }
};

// Says whether putting one sequence in each lane of a vector can pay, and what it costs.
struct LaneOffer {
  int lanes = 0;    // This is zero if the states alone fill vectors well enough.
  double cost = 1;  // The time of a step in one lane, relative to a step without lanes.
};

template <class T>
LaneOffer LanesFor(int64_t states);

// What a step costs, and how far the work should be divided.
struct Plan {
  double step_ns;
  int threads;
  LaneOffer offer = {};     // Set only if the task can work in lanes.
  int64_t least_steps = 0;  // The least number of steps in a block.
};

// The rows, the longest first, in groups. One thread works through a block of groups in order.
// Which rows go in lanes does not depend on the threads.
class Blocks {
 public:
  // `kept` are the rows of sequences.KeptSplits(). Those without a step are in no group.
  Blocks(const Sequences& sequences, const Rows& kept, const Plan& plan);

  int64_t count() const { return static_cast<int64_t>(starts_.size()) - 1; }

  using Task = FunctionRef<void(const Group& group, int64_t block, Scratch& scratch)>;
  void ForEachGroup(const Workers& workers, Task task) const;

 private:
  struct Members {
    const int64_t* rows;
    int size;
    bool in_lanes;
  };

  Group GroupOf(const Members& members, Scratch& scratch) const;

  const Sequences& sequences_;
  const Rows& kept_;
  const std::vector<int64_t> order_;
  std::vector<Members> groups_;
  std::vector<size_t> starts_ = {0};
  double total_ns_ = 0;
};

// Keeps the error of the lowest row, so that the message does not depend on the threads.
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

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_GROUPS_H_
