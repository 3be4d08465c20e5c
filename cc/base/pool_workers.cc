#include "cc/base/pool_workers.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

namespace tf_ops {
namespace {

// The helper threads share ownership of a job, because they may wake long after its last task.
class Job {
 public:
  Job(int64_t tasks, FunctionRef<void(int64_t)> task) : tasks_(tasks), task_(task) {}

  void Work() {
    PrepareToThrow();
    for (int64_t i; (i = next_++) < tasks_;) {
      try {
        task_(i);
      } catch (...) {
        std::lock_guard lock(mutex_);
        exception_ = std::current_exception();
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
    if (exception_) std::rethrow_exception(std::exchange(exception_, nullptr));
  }

 private:
  const int64_t tasks_;
  const FunctionRef<void(int64_t)> task_;
  std::atomic<int64_t> next_ = 0;
  std::atomic<int64_t> ended_ = 0;
  std::exception_ptr exception_;
  std::mutex mutex_;
  std::condition_variable all_ended_;
};

}  // namespace

void PrepareToThrow() {
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
}

PoolWorkers::PoolWorkers(int count) : count_(count) {}
PoolWorkers::~PoolWorkers() = default;

void PoolWorkers::Run(int64_t tasks, FunctionRef<void(int64_t)> task) const {
  const int64_t helpers = std::min<int64_t>(tasks, count()) - 1;
  if (helpers <= 0) {
    for (int64_t i = 0; i < tasks; ++i) task(i);
    return;
  }
  const auto job = std::make_shared<Job>(tasks, task);
  try {
    for (int64_t i = 0; i < helpers; ++i) Schedule([job] { job->Work(); });
  } catch (const std::bad_alloc&) {
    // Throwing here would free the task under the helpers that are already scheduled. So the job
    // goes on with fewer helpers.
  }
  job->Work();
  job->Wait();
}

}  // namespace tf_ops
