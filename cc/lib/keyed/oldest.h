// Finds the rows that are longest unused, without walking the table.
//
// A tree stands on `last_used`, in which each node is at most the least of the eight below it.
// Unlike a linked list, it lets all threads note uses at once: a race can only leave a node too
// low, and a search corrects such nodes as it meets them. So the rows found depend on `last_used`
// alone, and are the same after loading.
#ifndef TF_OPS_LIB_KEYED_OLDEST_H_
#define TF_OPS_LIB_KEYED_OLDEST_H_

#include <cstdint>
#include <vector>

#include "cc/base/memory.h"

namespace tf_ops::keyed {

class OldestRows {
 public:
  OldestRows(int64_t* last_used, int64_t capacity);

  // Follows the array to other memory with the same contents.
  void Move(int64_t* last_used) { levels_[0].steps = last_used; }

  // last_used[row] = now, for each of `rows` that is not negative. No row may have a later step.
  // Several threads may call this at once, with the same `now`.
  void Touch(const int64_t* rows, int64_t count, int64_t now);

  // last_used[row] = step, which is no later than what the row has.
  void Backdate(int64_t row, int64_t step);

  // Touches and returns up to `count` rows that were last used before `now`, ordered by that step
  // and then by row.
  std::vector<int64_t> Take(int64_t count, int64_t now);

 private:
  static constexpr int64_t kFan = 8;  // The children of a node fill one cache line.
  struct Level {
    int64_t* steps;
    int64_t size;
  };

  int64_t LeastBelow(int level, int64_t node) const;

  std::vector<Level> levels_;  // From the rows up to the root.
  Buffer<int64_t> nodes_;
};

}  // namespace tf_ops::keyed

#endif  // TF_OPS_LIB_KEYED_OLDEST_H_
