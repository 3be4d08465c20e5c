#ifndef TF_OPS_KERNELS_THREAD_POOL_H_
#define TF_OPS_KERNELS_THREAD_POOL_H_

#include "cc/base/parallel.h"
#include "tensorflow/core/framework/device_base.h"
#include "tensorflow/core/platform/threadpool.h"

namespace tf_ops {

// Runs tasks on TensorFlow's intra-op pool and on the calling thread. The caller waits only for
// tasks that another thread has started, so a busy pool can slow it down but never block it.
class IntraOpWorkers final : public Workers {
 public:
  explicit IntraOpWorkers(const tensorflow::DeviceBase& device);

  int count() const override { return count_; }
  void Run(int64_t tasks, FunctionRef<void(int64_t)> task) const override;

 private:
  tsl::thread::ThreadPool* pool_;
  int count_;
};

}  // namespace tf_ops

#endif  // TF_OPS_KERNELS_THREAD_POOL_H_
