#include "cc/base/jobs.h"

#include <algorithm>
#include <numeric>

namespace tf_ops {
namespace {

class ThisThread final : public Workers {
 public:
  int count() const override { return 1; }
  void Run(int64_t tasks, FunctionRef<void(int64_t)> task) const override {
    for (int64_t i = 0; i < tasks; ++i) task(i);
  }
};

}  // namespace

Status RunJobs(const Workers& workers, const std::vector<double>& job_ns,
               FunctionRef<Status(int64_t, const Workers&)> job) {
  const int64_t jobs = job_ns.size();
  if (jobs == 1) return job(0, workers);
  const double total_ns = std::accumulate(job_ns.begin(), job_ns.end(), 0.0);
  // The longest jobs start first, so that the short ones can fill the gaps at the end.
  std::vector<int64_t> order(jobs);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](auto a, auto b) { return job_ns[a] > job_ns[b]; });

  const ThisThread this_thread;
  const Workers& alone = this_thread;
  const bool worth_sharing = jobs > 0 && Divide(workers, jobs, total_ns / jobs).count > 1;
  std::vector<Status> results(jobs);
  (worth_sharing ? workers : alone).Run(jobs, [&](int64_t rank) {
    const int64_t i = order[rank];
    const bool large = job_ns[i] * 2 * workers.count() > total_ns;
    results[i] = job(i, large ? workers : alone);
  });
  for (const Status& result : results) TF_OPS_TRY(result);
  return {};
}

}  // namespace tf_ops
