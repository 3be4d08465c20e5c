#include "cc/base/jobs.h"
#include "cc/kernels/bag_kernel.h"
#include "cc/kernels/keyed_tables.h"
#include "cc/kernels/tables.h"
#include "cc/kernels/variables.h"
#include "cc/lib/embedding/dots.h"
#include "cc/lib/embedding/pool.h"
#include "cc/lib/embedding/winners.h"

namespace tf_ops::embedding {
namespace {

// A kernel whose "params" are tensors or the handles of variables.
class TableKernel : public BagKernel {
 public:
  using BagKernel::BagKernel;

 protected:
  virtual Status RunOn(const Call& call, const std::vector<Table>& tables,
                       const std::vector<Bags>& bags) const = 0;

  // A kernel may lock further variables after "params", and then change the bags.
  virtual Status AddVariables(const Call&, Variables&) const { return {}; }
  virtual Status Revise(const Call&, const Variables&, std::vector<Bags>&) const { return {}; }

 private:
  Status Run(const Call& call) const final {
    TF_OPS_TRY(CheckCount(call, "params", count()));
    std::vector<Bags> bags;
    TF_OPS_TRY(ViewAllBags(call, &bags));
    Variables params(call, Variables::kRead);
    for (const Tensor& input : call.InputList("params")) TF_OPS_TRY(params.Add("params", input));
    TF_OPS_TRY(AddVariables(call, params));
    TF_OPS_TRY(params.Lock());
    std::vector<Table> tables(count());
    for (int i = 0; i < count(); ++i) {
      const Lookup& lookup = lookups_[i];
      TF_OPS_TRY(lookup.bits == 0
                     ? ViewTable(params[i], lookup.dtype, &tables[i])
                     : ViewQuantized(params[i], lookup.dtype, lookup.bits, lookup.dim, &tables[i]));
    }
    TF_OPS_TRY(Revise(call, params, bags));
    return RunOn(call, tables, bags);
  }
};

class EmbeddingBag : public TableKernel {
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

// Another op has found the rows, so each is checked against its key under the lock that pools it.
class KeyedBags final : public EmbeddingBag {
 public:
  using EmbeddingBag::EmbeddingBag;

 private:
  Status AddVariables(const Call& call, Variables& variables) const override {
    TF_OPS_TRY(CheckCount(call, "table_keys", count()));
    for (const Tensor& x : call.InputList("table_keys")) TF_OPS_TRY(variables.Add("table_keys", x));
    return {};
  }

  Status Revise(const Call& call, const Variables& variables,
                std::vector<Bags>& bags) const override {
    const tensorflow::OpInputList ids = call.InputList("ids"), keys = call.InputList("keys");
    for (int i = 0; i < count(); ++i) {
      const Tensor& held = variables[count() + i];
      TF_OPS_TRY(keyed::CheckTableKeys(held, variables[i].dim_size(0)));
      TF_OPS_TRY(CheckShape("keys", keys[i], ShapeOf(ids[i])));
      if (bags[i].padding_id != keyed::kNoRow) return InvalidArgument("padding_ids must all be -1");
      const int64_t size = ids[i].NumElements();
      const std::vector<int64_t> stale =
          keyed::StalePositions(variables, count() + i, keys[i], ids[i], call.workers());
      if (stale.empty()) {
        call.context()->set_output(count() + i, ids[i]);
        continue;
      }
      Tensor* rows = nullptr;
      TF_OPS_TRY(call.Allocate(count() + i, ShapeOf(ids[i]), &rows));
      std::copy_n(DataOf<int64_t>(ids[i]), size, DataOf<int64_t>(*rows));
      for (const int64_t position : stale) DataOf<int64_t>(*rows)[position] = keyed::kNoRow;
      bags[i].ids = IntegersOf(*rows);
    }
    return {};
  }
};

class ConcatenatedBags final : public TableKernel {
 public:
  explicit ConcatenatedBags(OpKernelConstruction* c)
      : TableKernel(c), widths_(Attribute<std::vector<int64_t>>(c, "widths")) {}

  Status RunOn(const Call& call, const std::vector<Table>& tables,
               const std::vector<Bags>& bags) const override {
    Shape widths;
    int64_t total = 0;
    for (int i = 0; i < count(); ++i) {
      TF_OPS_TRY(CheckFitsBeside(bags[i], bags[0]));
      if (lookups_[i].dtype != output_type(0)) {
        return InvalidArgument("dtypes must all be ", DataTypeString(output_type(0)), ", but has ",
                               DataTypeString(lookups_[i].dtype));
      }
      widths.push_back(tables[i].dim);
      if (__builtin_add_overflow(total, tables[i].dim, &total)) {
        return InvalidArgument("the tables have more columns than int64 can count");
      }
    }
    if (widths != widths_) {
      return InvalidArgument("widths must be those of the tables, ", ToString(widths), ", but is ",
                             ToString(widths_));
    }
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(0, PooledShape(bags[0], total), &out));
    return PoolSideBySide(tables, bags, out->data(), call.workers());
  }

 private:
  static Status CheckFitsBeside(const Bags& bags, const Bags& first) {
    if (bags.rows.outer().size() != 1) {
      return InvalidArgument(bags.name, " must have rank 2, but has rank ",
                             bags.rows.outer().size() + 1);
    }
    if (bags.rows.count() == first.rows.count()) return {};
    return InvalidArgument(bags.name, " has ", bags.rows.count(), " examples, but ", first.name,
                           " has ", first.rows.count());
  }

  const Shape widths_;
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

TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBag", EmbeddingBag);
TF_OPS_REGISTER_KERNEL("TfOpsResourceEmbeddingBag", EmbeddingBag);
TF_OPS_REGISTER_KERNEL("TfOpsGroupedEmbeddingBag", EmbeddingBag);
TF_OPS_REGISTER_KERNEL("TfOpsGroupedEmbeddingBagConcat", ConcatenatedBags);
TF_OPS_REGISTER_KERNEL("TfOpsGroupedKeyedBag", KeyedBags);
TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBagDots", EmbeddingBagDots);
TF_OPS_REGISTER_KERNEL("TfOpsResourceEmbeddingBagDots", EmbeddingBagDots);
TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBagWinners", EmbeddingBagWinners);
TF_OPS_REGISTER_KERNEL("TfOpsResourceEmbeddingBagWinners", EmbeddingBagWinners);

}  // namespace
}  // namespace tf_ops::embedding
