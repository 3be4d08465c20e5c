#ifndef TF_OPS_KERNELS_THREAD_POOL_H_
#define TF_OPS_KERNELS_THREAD_POOL_H_

#include "cc/base/pool_workers.h"
#include "tensorflow/core/framework/device_base.h"
#include "tensorflow/core/platform/threadpool.h"

namespace tf_ops {

// TensorFlow's intra-op pool.
class IntraOpWorkers final : public PoolWorkers {
 public:
  explicit IntraOpWorkers(const tensorflow::DeviceBase& device);

 private:
  void Schedule(std::function<void()> work) const override;

  tsl::thread::ThreadPool* pool_;
};

}  // namespace tf_ops

#endif  // TF_OPS_KERNELS_THREAD_POOL_H_
