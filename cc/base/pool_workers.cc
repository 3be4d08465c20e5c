#include "cc/kernels/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <new>
#include <thread>

#include "tensorflow/core/util/work_sharder.h"

namespace tf_ops {
namespace {

// Shared with the helpers, which may wake long after the last task has ended.
class Job {
 public:
  Job(int64_t tasks, FunctionRef<void(int64_t)> task) : tasks_(tasks), task_(task) {}

  void Work() {
    for (int64_t i; (i = next_++) < tasks_;) {
      try {
        task_(i);
      } catch (const std::bad_alloc&) {
        out_of_memory_ = true;
      }
      if (++ended_ == tasks_) {
        std::lock_guard lock(mutex_);
        all_ended_.notify_one();
      }
    }
  }

  void Wait() {
    // The last tasks usually end sooner than a sleeping thread would wake.
    const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (ended_ < tasks_ && std::chrono::steady_clock::now() < patience)
      std::this_thread::yield();
    if (ended_ < tasks_) {
      std::unique_lock lock(mutex_);
      all_ended_.wait(lock, [&] { return ended_ == tasks_; });
    }
    if (out_of_memory_) throw std::bad_alloc();
  }

 private:
  const int64_t tasks_;
  const FunctionRef<void(int64_t)> task_;
  std::atomic<int64_t> next_ = 0;
  std::atomic<int64_t> ended_ = 0;
  std::atomic<bool> out_of_memory_ = false;
  std::mutex mutex_;
  std::condition_variable all_ended_;
};

}  // namespace

IntraOpWorkers::IntraOpWorkers(const tensorflow::DeviceBase& device)
    : pool_(device.tensorflow_cpu_worker_threads()->workers),
      // tf.data lowers the second limit for the ops that it runs.
      count_(std::max(1, std::min(device.tensorflow_cpu_worker_threads()->num_threads,
                                  tensorflow::GetPerThreadMaxParallelism()))) {}

void IntraOpWorkers::Run(int64_t tasks, FunctionRef<void(int64_t)> task) const {
  const int64_t helpers = std::min<int64_t>(tasks, count_) - 1;
  if (helpers <= 0) {
    for (int64_t i = 0; i < tasks; ++i) task(i);
    return;
  }
  const auto job = std::make_shared<Job>(tasks, task);
  try {
    for (int64_t i = 0; i < helpers; ++i) pool_->Schedule([job] { job->Work(); });
  } catch (const std::bad_alloc&) {
    // The helpers already scheduled refer to this frame. The job gets done with fewer of them.
  }
  job->Work();
  job->Wait();
}

}  // namespace tf_ops
