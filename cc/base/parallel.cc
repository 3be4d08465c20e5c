#include "cc/base/parallel.h"

namespace tf_ops {
namespace {

// Work that is just worth sharing makes this many tasks. It makes more only to give each thread
// one, which keeps a task at about 10 microseconds or longer, as in TensorFlow's own ops.
constexpr int kLeastTasks = 4, kMostTasks = 10;
// Spare tasks let the others make up for a thread that wakes late or is preempted.
constexpr int kTasksPerThread = 8;

}  // namespace

Chunks Divide(const Workers& workers, int64_t size, double item_ns) {
  const double total_ns = size * item_ns;
  const double shares = total_ns / workers.worth_sharing_ns();
  if (workers.count() == 1 || shares < 1) return {size, 1};
  const double most = std::min<int64_t>(size, workers.count() * kTasksPerThread);
  const double one_each = std::min<double>(workers.count(), shares * kMostTasks);
  return {size, static_cast<int64_t>(std::min(most, std::max(one_each, shares * kLeastTasks)))};
}

void ParallelFor(const Workers& workers, int64_t size, double item_ns, RangeTask task) {
  if (size == 0) return;
  const Chunks chunks = Divide(workers, size, item_ns);
  workers.Run(chunks.count, [&](int64_t chunk) { task(chunks.begin(chunk), chunks.end(chunk)); });
}

void ParallelForRows(const Workers& workers, const Rows& rows, double value_ns, RangeTask task) {
  // A row counts as one more value, so that a run of empty rows is shared out too.
  const auto row_at = [&](int64_t work) {
    return FirstWhere(rows.count(), [&](int64_t row) { return rows.start(row) + row >= work; });
  };
  ParallelFor(workers, rows.num_values() + rows.count(), value_ns, [&](int64_t from, int64_t to) {
    const int64_t begin = row_at(from), end = row_at(to);
    if (begin < end) task(begin, end);
  });
}

}  // namespace tf_ops
