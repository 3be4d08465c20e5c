#include "cc/kernels/thread_pool.h"

#include <algorithm>
#include <utility>

#include "tensorflow/core/util/work_sharder.h"

namespace tf_ops {

IntraOpWorkers::IntraOpWorkers(const tensorflow::DeviceBase& device)
    // tf.data lowers the per-thread limit for the ops that it runs.
    : PoolWorkers(std::max(1, std::min(device.tensorflow_cpu_worker_threads()->num_threads,
                                       tensorflow::GetPerThreadMaxParallelism()))),
      pool_(device.tensorflow_cpu_worker_threads()->workers) {}

void IntraOpWorkers::Schedule(std::function<void()> work) const {
  pool_->Schedule(std::move(work));
}

}  // namespace tf_ops
