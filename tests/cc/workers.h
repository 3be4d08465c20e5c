// Workers that divide work as for many threads, however many the machine has.
#ifndef TF_OPS_TESTS_CC_WORKERS_H_
#define TF_OPS_TESTS_CC_WORKERS_H_

#include <algorithm>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "cc/base/pool_workers.h"

namespace tf_ops {

class Dividing : public Workers {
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
class BackwardWorkers final : public Dividing {
 public:
  using Dividing::Dividing;

  void Run(int64_t tasks, FunctionRef<void(int64_t)> task) const override {
    while (tasks-- > 0) task(tasks);
  }
};

// Deals the tasks to threads that share nothing else. A pool's counter orders tasks that do not
// overlap in time, and so hides their races from ThreadSanitizer.
class UnorderedWorkers final : public Dividing {
 public:
  using Dividing::Dividing;

  void Run(int64_t tasks, FunctionRef<void(int64_t)> task) const override {
    const int64_t threads = std::min<int64_t>(tasks, count());
    const auto work = [&](int64_t first) {
      for (int64_t i = first; i < tasks; i += threads) task(i);
    };
    std::vector<std::future<void>> helpers;
    for (int64_t i = 1; i < threads; ++i)
      helpers.push_back(std::async(std::launch::async, work, i));
    work(0);
    for (std::future<void>& helper : helpers) helper.get();
  }
};

// The product's pool, with a thread started for each helper.
class ThreadWorkers final : public PoolWorkers {
 public:
  using PoolWorkers::PoolWorkers;

  ~ThreadWorkers() override {
    for (std::thread& thread : threads_) thread.join();
  }

 private:
  void Schedule(std::function<void()> work) const override {
    {
      const std::lock_guard lock(mutex_);
      threads_.emplace_back(std::move(work));
    }
    // Without this yield, the caller would finish small tasks before the new thread starts.
    std::this_thread::yield();
  }

  mutable std::mutex mutex_;
  mutable std::vector<std::thread> threads_;
};

#ifdef TF_OPS_TEST_ON_THREADS
using TestWorkers = UnorderedWorkers;
#else
using TestWorkers = BackwardWorkers;
#endif

}  // namespace tf_ops

#endif  // TF_OPS_TESTS_CC_WORKERS_H_
