#include "cc/base/jobs.h"
#include "cc/kernels/bag_kernel.h"
#include "cc/kernels/tables.h"
#include "cc/kernels/variables.h"
#include "cc/lib/embedding/dots.h"
#include "cc/lib/embedding/pool.h"
#include "cc/lib/embedding/transpose.h"
#include "cc/lib/embedding/winners.h"

namespace tf_ops::embedding {
namespace {

// The shape of an array with `dim` numbers for each bag.
Shape PooledShape(const Bags& bags, int64_t dim) {
  Shape shape = bags.rows.outer();
  shape.push_back(dim);
  return shape;
}

// A kernel whose "params" are tensors or the handles of variables.
class TableKernel : public BagKernel {
 public:
  using BagKernel::BagKernel;

 protected:
  virtual Status RunOn(const Call& call, const std::vector<Table>& tables,
                       const std::vector<Bags>& bags) const = 0;

 private:
  Status Run(const Call& call) const final {
    TF_OPS_TRY(CheckCount(call, "params", count()));
    std::vector<Bags> bags;
    TF_OPS_TRY(ViewAllBags(call, &bags));
    Variables params(call, Variables::kRead);
    for (const Tensor& input : call.InputList("params")) TF_OPS_TRY(params.Add("params", input));
    TF_OPS_TRY(params.Lock());
    std::vector<Table> tables(count());
    for (int i = 0; i < count(); ++i) {
      const Lookup& lookup = lookups_[i];
      TF_OPS_TRY(lookup.bits == 0
                     ? ViewTable(params[i], lookup.dtype, &tables[i])
                     : ViewQuantized(params[i], lookup.dtype, lookup.bits, lookup.dim, &tables[i]));
      params.WillRead(i, 1.0 * bags[i].ids.size() * tables[i].row_bytes());
    }
    return RunOn(call, tables, bags);
  }
};

class EmbeddingBag final : public TableKernel {
 public:
  using TableKernel::TableKernel;

  Status RunOn(const Call& call, const std::vector<Table>& tables,
               const std::vector<Bags>& bags) const override {
    std::vector<Tensor*> outs(count());
    std::vector<double> job_ns(count());
    for (int i = 0; i < count(); ++i) {
      TF_OPS_TRY(call.Allocate(i, PooledShape(bags[i], tables[i].dim), &outs[i]));
      job_ns[i] = (bags[i].ids.size() + bags[i].rows.count()) * tables[i].row_ns();
    }
    return RunJobs(call.workers(), job_ns, [&](int64_t i, const Workers& workers) {
      return PoolBags(tables[i], bags[i], outs[i]->data(), workers);
    });
  }
};

class EmbeddingBagDots final : public TableKernel {
 public:
  using TableKernel::TableKernel;

  Status RunOn(const Call& call, const std::vector<Table>& tables,
               const std::vector<Bags>& bags) const override {
    const Tensor& gradient = call.Input("gradient");
    TF_OPS_TRY(CheckShape("gradient", gradient, PooledShape(bags[0], tables[0].dim)));
    TF_OPS_TRY(CheckWideType("weights", output_type(0), gradient.dtype()));
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(0, ShapeOf(call.Input("ids")), &out));
    return DotWithBags(tables[0], bags[0], gradient.data(), out->data(), call.workers());
  }
};

class EmbeddingBagWinners final : public TableKernel {
 public:
  using TableKernel::TableKernel;

  Status RunOn(const Call& call, const std::vector<Table>& tables,
               const std::vector<Bags>& bags) const override {
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(0, PooledShape(bags[0], tables[0].dim), &out));
    return FindWinners(tables[0], bags[0], DataOf<int64_t>(*out), call.workers());
  }
};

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

TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBag", EmbeddingBag);
TF_OPS_REGISTER_KERNEL("TfOpsResourceEmbeddingBag", EmbeddingBag);
TF_OPS_REGISTER_KERNEL("TfOpsGroupedEmbeddingBag", EmbeddingBag);
TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBagDots", EmbeddingBagDots);
TF_OPS_REGISTER_KERNEL("TfOpsResourceEmbeddingBagDots", EmbeddingBagDots);
TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBagWinners", EmbeddingBagWinners);
TF_OPS_REGISTER_KERNEL("TfOpsResourceEmbeddingBagWinners", EmbeddingBagWinners);
TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBagGrad", EmbeddingBagGrad);
TF_OPS_REGISTER_KERNEL("TfOpsGroupedEmbeddingBagGrad", EmbeddingBagGrad);

}  // namespace
}  // namespace tf_ops::embedding
