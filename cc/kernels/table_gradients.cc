// The ops that give the gradient of a table as rows.
#include "cc/base/jobs.h"
#include "cc/kernels/bag_kernel.h"
#include "cc/lib/embedding/transpose.h"
#include "cc/lib/embedding/winners.h"

namespace tf_ops::embedding {
namespace {

class EmbeddingBagGrad final : public BagKernel {
 public:
  using BagKernel::BagKernel;

  Status Run(const Call& call) const override {
    std::vector<Bags> bags;
    TF_OPS_TRY(ViewAllBags(call, &bags));
    TF_OPS_TRY(CheckCount(call, "params_shape", count()));
    std::vector<const Tensor*> winners;
    const auto has_winners = [](auto& x) { return x.combiner == Combiner::kMax; };
    TF_OPS_TRY(Spread(call, "winners", has_winners, &winners));
    const auto upstream = call.InputList("gradient"), shapes = call.InputList("params_shape");

    std::vector<Table> gradients(count());
    std::vector<int64_t> table_rows(count());
    std::vector<double> job_ns(count());
    for (int i = 0; i < count(); ++i) {
      TF_OPS_TRY(CheckShape("params_shape", shapes[i], {2}));
      const int64_t rows = table_rows[i] = IntegersOf(shapes[i])[0], dim = IntegersOf(shapes[i])[1];
      if (rows < 0) return InvalidArgument("params_shape[0] = ", rows, " is negative");
      TF_OPS_TRY(CheckShape("gradient", upstream[i], PooledShape(bags[i], dim)));
      if (winners[i]) TF_OPS_TRY(CheckShape("winners", *winners[i], ShapeOf(upstream[i])));
      gradients[i] = {upstream[i].data(), FloatTypeOf(upstream[i]), bags[i].rows.count(), dim};
      job_ns[i] = bags[i].ids.size() * (5 + gradients[i].row_ns());
    }

    std::vector<Transpose> transposes(count());
    TF_OPS_TRY(RunJobs(call.workers(), job_ns, [&](int64_t i, const Workers& workers) {
      return TransposeBags(bags[i], table_rows[i], &transposes[i], workers);
    }));
    std::vector<Tensor*> outs(count());
    for (int i = 0; i < count(); ++i) {
      TF_OPS_TRY(call.OutputIndices(i, transposes[i].ids, table_rows[i]));
      TF_OPS_TRY(
          call.Allocate(count() + i, {transposes[i].ids.size(), gradients[i].dim}, &outs[i]));
    }
    return RunJobs(call.workers(), job_ns, [&](int64_t i, const Workers& workers) -> Status {
      void* out = outs[i]->data();
      if (!winners[i]) return PoolTranspose(gradients[i], bags[i], transposes[i], out, workers);
      RouteToWinners(gradients[i], DataOf<int64_t>(*winners[i]), transposes[i], out, workers);
      return {};
    });
  }
};

TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBagGrad", EmbeddingBagGrad);
TF_OPS_REGISTER_KERNEL("TfOpsGroupedEmbeddingBagGrad", EmbeddingBagGrad);

}  // namespace
}  // namespace tf_ops::embedding
