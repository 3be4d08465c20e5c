// Dividing work among the caller's threads. No result may depend on how the work was divided.
#ifndef TF_OPS_BASE_PARALLEL_H_
#define TF_OPS_BASE_PARALLEL_H_

#include <algorithm>
#include <cstdint>

#include "cc/base/function_ref.h"
#include "cc/base/rows.h"

namespace tf_ops {

class Workers {
 public:
  virtual ~Workers() = default;

  // How many threads can work at once, the calling one included.
  virtual int count() const = 0;

  // Work that takes less time than this is over before another thread could help.
  virtual double worth_sharing_ns() const { return 100'000; }

  // Calls task(0) to task(tasks - 1) and returns when all have ended. If a task throws, so does
  // Run.
  virtual void Run(int64_t tasks, FunctionRef<void(int64_t)> task) const = 0;
};

// [0, size) in `count` nearly equal pieces.
struct Chunks {
  int64_t size;
  int64_t count;

  int64_t begin(int64_t chunk) const {
    return size / count * chunk + std::min(chunk, size % count);
  }
  int64_t end(int64_t chunk) const { return begin(chunk + 1); }
};

// Chunks for `size` items that take roughly `item_ns` each.
Chunks Divide(const Workers& workers, int64_t size, double item_ns);

using RangeTask = FunctionRef<void(int64_t begin, int64_t end)>;

// Covers [0, size) with calls of `task`.
void ParallelFor(const Workers& workers, int64_t size, double item_ns, RangeTask task);

// Covers the rows with calls of `task` that get about as many values each. A row is never split.
void ParallelForRows(const Workers& workers, const Rows& rows, double value_ns, RangeTask task);

}  // namespace tf_ops

#endif  // TF_OPS_BASE_PARALLEL_H_
