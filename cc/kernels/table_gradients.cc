// The ops that give the gradient of a table as rows.
#include "cc/base/jobs.h"
#include "cc/kernels/bag_kernel.h"
#include "cc/lib/embedding/gradient.h"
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

    std::vector<TableGradient> sorted(count());
    TF_OPS_TRY(RunJobs(call.workers(), job_ns, [&](int64_t i, const Workers& workers) {
      if (winners[i]) return TransposeBags({bags[i]}, table_rows[i], &sorted[i].uses, workers);
      const Table& of_bags = gradients[i];
      return CollectGradient({{bags[i], of_bags.data, of_bags.type, of_bags.dim}}, table_rows[i],
                             of_bags.dim, &sorted[i], workers);
    }));
    std::vector<Tensor*> outs(count());
    for (int i = 0; i < count(); ++i) {
      const Buffer<int64_t>& ids = sorted[i].uses.ids;
      TF_OPS_TRY(call.OutputIndices(i, ids, table_rows[i]));
      TF_OPS_TRY(call.Allocate(count() + i, {ids.size(), gradients[i].dim}, &outs[i]));
    }
    return RunJobs(call.workers(), job_ns, [&](int64_t i, const Workers& workers) {
      void* out = outs[i]->data();
      if (winners[i]) {
        RouteToWinners(gradients[i], DataOf<int64_t>(*winners[i]), sorted[i].uses, out, workers);
      } else {
        WriteRows(sorted[i], gradients[i].type, out, workers);
      }
      return Status();
    });
  }
};

class SumRows final : public Kernel {
 public:
  explicit SumRows(OpKernelConstruction* c)
      : Kernel(c), ids_name_(Attribute<std::string>(c, "ids_name")) {}

  Status Run(const Call& call) const override {
    const Tensor &ids = call.Input("ids"), &gradient = call.Input("gradient");
    TF_OPS_TRY(CheckRank("num_rows", call.Input("num_rows"), 0));
    const int64_t rows = IntegersOf(call.Input("num_rows"))[0];
    if (rows < 0) return InvalidArgument("num_rows = ", rows, " is negative");
    if (gradient.dims() == 0) return InvalidArgument("gradient must have rows, but is a scalar");
    TF_OPS_TRY(CheckShape(ids_name_, ids, {gradient.dim_size(0)}));
    // The gradient of a bag already has distinct, ascending ids, so it passes through.
    if (AreDistinctRows(IntegersOf(ids), rows)) {
      call.context()->set_output(0, ids);
      call.context()->set_output(1, gradient);
      return {};
    }

    // Summing by id is the same as taking the gradient of bags that hold one id each.
    const int64_t dim = RowSize(gradient);
    PooledGradient slices{Bags(), gradient.data(), FloatTypeOf(gradient), dim};
    TF_OPS_TRY(BagsOfOne(ids_name_, IntegersOf(ids), &slices.bags));
    TableGradient sorted;
    TF_OPS_TRY(CollectGradient({slices}, rows, dim, &sorted, call.workers()));
    const Buffer<int64_t>& distinct = sorted.uses.ids;
    TF_OPS_TRY(call.OutputIndices(0, distinct, distinct[distinct.size() - 1]));
    Shape shape = ShapeOf(gradient);
    shape[0] = distinct.size();
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(1, shape, &out));
    WriteRows(sorted, slices.type, out->data(), call.workers());
    return {};
  }

 private:
  const std::string ids_name_;
};

TF_OPS_REGISTER_KERNEL("TfOpsSumRows", SumRows);
TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBagGrad", EmbeddingBagGrad);
TF_OPS_REGISTER_KERNEL("TfOpsGroupedEmbeddingBagGrad", EmbeddingBagGrad);

}  // namespace
}  // namespace tf_ops::embedding
