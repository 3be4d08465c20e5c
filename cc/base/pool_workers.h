#ifndef TF_OPS_BASE_POOL_WORKERS_H_
#define TF_OPS_BASE_POOL_WORKERS_H_

#include <functional>

#include "cc/base/parallel.h"

namespace tf_ops {

// Runs tasks on a pool of threads and on the calling one. The caller waits only for tasks that
// another thread has started, so a busy pool can slow it down but never block it.
//
// A kernel has one of these for the length of a call. benchmarks/estimate/recording.cc links its
// own version of the members that are not inline, and so can time whole calls.
class PoolWorkers : public Workers {
 public:
  explicit PoolWorkers(int count);
  ~PoolWorkers() override;

  int count() const final { return count_; }
  void Run(int64_t tasks, FunctionRef<void(int64_t)> task) const final;

 private:
  // Has a thread of the pool call `work`, at any later time.
  virtual void Schedule(std::function<void()> work) const = 0;

  const int count_;
};

// A thread's first exception allocates its exception state, and glibc aborts if that fails. So each
// thread calls this while there is still memory.
void PrepareToThrow();

}  // namespace tf_ops

#endif  // TF_OPS_BASE_POOL_WORKERS_H_
