// Workers that divide work as for many threads, however many the machine has.
#ifndef TF_OPS_TESTS_CC_WORKERS_H_
#define TF_OPS_TESTS_CC_WORKERS_H_

#include <mutex>
#include <thread>
#include <vector>

#include "cc/base/pool_workers.h"

namespace tf_ops {

template <class Base>
class Dividing : public Base {
 public:
  // With a short `worth_sharing_ns`, small inputs take the paths of large ones.
  explicit Dividing(int count, double worth_sharing_ns = 100'000)
      : count_(count), worth_sharing_ns_(worth_sharing_ns) {}

  int count() const override { return count_; }
  double worth_sharing_ns() const override { return worth_sharing_ns_; }

 private:
  const int count_;
  const double worth_sharing_ns_;
};

// Runs the tasks last to first.
class BackwardWorkers final : public Dividing<Workers> {
 public:
  using Dividing::Dividing;

  void Run(int64_t tasks, FunctionRef<void(int64_t)> task) const override {
    while (tasks-- > 0) task(tasks);
  }
};

// Starts a thread for each helper.
class ThreadWorkers final : public Dividing<PoolWorkers> {
 public:
  using Dividing::Dividing;

  ~ThreadWorkers() override {
    for (std::thread& thread : threads_) thread.join();
  }

 private:
  void Schedule(std::function<void()> work) const override {
    {
      const std::lock_guard lock(mutex_);
      threads_.emplace_back(std::move(work));
    }
    std::this_thread::yield();  // Or the caller would have done small tasks before a thread starts.
  }

  mutable std::mutex mutex_;
  mutable std::vector<std::thread> threads_;
};

#ifdef TF_OPS_TEST_ON_THREADS
using TestWorkers = ThreadWorkers;
#else
using TestWorkers = BackwardWorkers;
#endif

}  // namespace tf_ops

#endif  // TF_OPS_TESTS_CC_WORKERS_H_
