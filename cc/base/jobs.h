#ifndef TF_OPS_BASE_JOBS_H_
#define TF_OPS_BASE_JOBS_H_

#include <vector>

#include "cc/base/parallel.h"
#include "cc/base/status.h"

namespace tf_ops {

// Calls job(i, its workers) for each of several independent jobs that take about job_ns[i] each.
// Small jobs run side by side on one thread each; those that would hold up the rest get all the
// workers. Returns the error of the first job that has one.
Status RunJobs(const Workers& workers, const std::vector<double>& job_ns,
               FunctionRef<Status(int64_t, const Workers&)> job);

}  // namespace tf_ops

#endif  // TF_OPS_BASE_JOBS_H_
