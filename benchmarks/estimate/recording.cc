// Takes the place of cc/base/pool_workers.cc. Work is divided for any number of threads, but its
// tasks run one after another on the calling thread, which logs when each begins and ends.
#include <time.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "cc/base/pool_workers.h"

namespace tf_ops {
namespace {

// recording.py has the same numbers.
enum Kind : int64_t { kKernelBegins, kKernelEnds, kTasksBegin, kTaskEnds, kTasksEnd };

struct Event {
  Kind kind;
  int64_t ns;
};

int threads = 1;
std::recursive_mutex one_kernel_at_a_time;
std::vector<Event> events;

// The thread's own clock stands still while another process has the core.
void Log(Kind kind) {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  events.push_back({kind, now.tv_sec * 1'000'000'000 + now.tv_nsec});
}

}  // namespace

void PrepareToThrow() {}

PoolWorkers::PoolWorkers(int) : count_(threads) {
  one_kernel_at_a_time.lock();
  Log(kKernelBegins);
}

PoolWorkers::~PoolWorkers() {
  Log(kKernelEnds);
  one_kernel_at_a_time.unlock();
}

void PoolWorkers::Run(int64_t tasks, FunctionRef<void(int64_t)> task) const {
  const bool is_shared = tasks > 1 && count() > 1;
  if (is_shared) Log(kTasksBegin);
  for (int64_t i = 0; i < tasks; ++i) {
    task(i);
    if (is_shared) Log(kTaskEnds);
  }
  if (is_shared) Log(kTasksEnd);
}

extern "C" {

void start_recording(int count) {
  threads = count;
  events.clear();
}

int64_t count_events() { return events.size(); }

void copy_events(Event* to) { std::copy(events.begin(), events.end(), to); }

}  // extern "C"

}  // namespace tf_ops
