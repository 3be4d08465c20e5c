#include "cc/kernels/kernel.h"
#include "cc/lib/embedding/dots.h"
#include "cc/lib/embedding/pool.h"
#include "cc/lib/embedding/transpose.h"
#include "cc/lib/embedding/winners.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tf_ops {
namespace {

// The shape of an array with `dim` numbers for each bag.
Shape PooledShape(const Bags& bags, int64_t dim) {
  Shape shape = bags.rows.outer();
  shape.push_back(dim);
  return shape;
}

class BagKernel : public Kernel {
 public:
  explicit BagKernel(OpKernelConstruction* c)
      : Kernel(c), values_name_(Attribute<std::string>(c, "values_name")) {
    const auto padding = Attribute<std::vector<int64_t>>(c, "padding_id");
    OP_REQUIRES(c, padding.size() <= 1,
                absl::InvalidArgumentError(Concat(
                    "padding_id must be a list of at most one id, but is ", ToString(padding))));
    if (!padding.empty()) padding_id_ = padding[0];
    dtype_ = Attribute<tensorflow::DataType>(c, "dtype");
    if (!c->HasAttr("combiner")) return;
    const auto combiner = Attribute<std::string>(c, "combiner");
    combiner_ = combiner == "mean"    ? Combiner::kMean
                : combiner == "sqrtn" ? Combiner::kSqrtN
                : combiner == "max"   ? Combiner::kMax
                                      : Combiner::kSum;
  }

 protected:
  Status ViewBags(const Call& call, Bags* bags) const {
    const Tensor& ids = call.Input("ids");
    bags->ids = IntegersOf(ids);
    bags->padding_id = padding_id_;
    bags->combiner = combiner_;
    TF_OPS_TRY(call.InputRows("ids", ids, /*item_rank=*/0, &bags->rows));
    bags->rows.set_values_name(values_name_);
    return {};
  }

  Status ViewWeights(const Call& call, Bags* bags) const {
    const Tensor* weights = nullptr;
    TF_OPS_TRY(call.OptionalInput("weights", &weights));
    if (weights == nullptr) return {};
    if (combiner_ == Combiner::kMax) return InvalidArgument("combiner \"max\" takes no weights");
    TF_OPS_TRY(CheckWeightType(weights->dtype()));
    bags->weights = weights->data();
    return CheckShape("weights", *weights, ShapeOf(call.Input("ids")));
  }

  Status CheckWeightType(tensorflow::DataType given) const {
    const auto wanted = dtype_ == tensorflow::DT_DOUBLE ? dtype_ : tensorflow::DT_FLOAT;
    if (given == wanted) return {};
    return InvalidArgument("weights must be ", DataTypeString(wanted), " for a table of ",
                           DataTypeString(dtype_), ", but are ", DataTypeString(given));
  }

  tensorflow::DataType dtype_;

 private:
  const std::string values_name_;
  std::optional<int64_t> padding_id_;
  Combiner combiner_ = Combiner::kSum;
};

// A kernel whose "params" is a tensor or the handle of a variable.
class TableKernel : public BagKernel {
 public:
  using BagKernel::BagKernel;

 protected:
  virtual Status RunOn(const Call& call, const Table& table, Bags& bags) const = 0;

 private:
  Status Run(const Call& call) const final {
    const Tensor& params = call.Input("params");
    if (params.dtype() != tensorflow::DT_RESOURCE) return ViewAndRun(call, params);

    TF_OPS_TRY(CheckRank("the handle of params", params, 0));
    tsl::core::RefCountPtr<tensorflow::Var> variable;
    TF_OPS_TRY(FromTensorFlow(tensorflow::LookupResource(
        call.context(), *DataOf<tensorflow::ResourceHandle>(params), &variable)));
    // Holding the lock instead of a reference to the tensor spares a concurrent writer a copy.
    tsl::tf_shared_lock lock(*variable->mu());
    const Tensor& value = *variable->tensor();
    if (!variable->is_initialized || !value.IsInitialized()) {
      return InvalidArgument("params is a variable that has not been initialised");
    }
    if (value.dtype() != dtype_) {
      return InvalidArgument("params is a variable of ", DataTypeString(value.dtype()), ", not ",
                             DataTypeString(dtype_));
    }
    return ViewAndRun(call, value);
  }

  Status ViewAndRun(const Call& call, const Tensor& params) const {
    TF_OPS_TRY(CheckRank("params", params, 2));
    Bags bags;
    TF_OPS_TRY(ViewBags(call, &bags));
    const Table table{params.data(), FloatTypeOf(params), params.dim_size(0), params.dim_size(1)};
    return RunOn(call, table, bags);
  }
};

class EmbeddingBag final : public TableKernel {
 public:
  using TableKernel::TableKernel;

  Status RunOn(const Call& call, const Table& table, Bags& bags) const override {
    TF_OPS_TRY(ViewWeights(call, &bags));
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(0, PooledShape(bags, table.dim), &out));
    return PoolBags(table, bags, out->data(), call.workers());
  }
};

class EmbeddingBagDots final : public TableKernel {
 public:
  using TableKernel::TableKernel;

  Status RunOn(const Call& call, const Table& table, Bags& bags) const override {
    const Tensor& gradient = call.Input("gradient");
    TF_OPS_TRY(CheckShape("gradient", gradient, PooledShape(bags, table.dim)));
    TF_OPS_TRY(CheckWeightType(output_type(0)));
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(0, ShapeOf(call.Input("ids")), &out));
    return DotWithBags(table, bags, gradient.data(), out->data(), call.workers());
  }
};

class EmbeddingBagWinners final : public TableKernel {
 public:
  using TableKernel::TableKernel;

  Status RunOn(const Call& call, const Table& table, Bags& bags) const override {
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(0, PooledShape(bags, table.dim), &out));
    return FindWinners(table, bags, DataOf<int64_t>(*out), call.workers());
  }
};

class EmbeddingBagGrad final : public BagKernel {
 public:
  using BagKernel::BagKernel;

  Status Run(const Call& call) const override {
    Bags bags;
    TF_OPS_TRY(ViewBags(call, &bags));
    TF_OPS_TRY(ViewWeights(call, &bags));
    TF_OPS_TRY(CheckShape("params_shape", call.Input("params_shape"), {2}));
    const Integers params_shape = IntegersOf(call.Input("params_shape"));
    const int64_t table_rows = params_shape[0], dim = params_shape[1];
    if (table_rows < 0) return InvalidArgument("params_shape[0] = ", table_rows, " is negative");
    const Tensor& upstream = call.Input("gradient");
    TF_OPS_TRY(CheckShape("gradient", upstream, PooledShape(bags, dim)));
    const Tensor* winners = nullptr;
    TF_OPS_TRY(call.OptionalInput("winners", &winners));
    if ((winners != nullptr) != (bags.combiner == Combiner::kMax)) {
      return InvalidArgument("winners must be given for combiner \"max\", and for no other");
    }
    if (winners) TF_OPS_TRY(CheckShape("winners", *winners, ShapeOf(upstream)));

    Transpose transpose;
    TF_OPS_TRY(TransposeBags(bags, table_rows, &transpose, call.workers()));
    TF_OPS_TRY(call.OutputIndices(0, transpose.ids, table_rows));
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(1, {transpose.ids.size(), dim}, &out));
    const Table gradient{upstream.data(), FloatTypeOf(upstream), bags.rows.count(), dim};
    if (!winners) return PoolTranspose(gradient, bags, transpose, out->data(), call.workers());
    RouteToWinners(gradient, DataOf<int64_t>(*winners), transpose, out->data(), call.workers());
    return {};
  }
};

TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBag", EmbeddingBag);
TF_OPS_REGISTER_KERNEL("TfOpsResourceEmbeddingBag", EmbeddingBag);
TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBagDots", EmbeddingBagDots);
TF_OPS_REGISTER_KERNEL("TfOpsResourceEmbeddingBagDots", EmbeddingBagDots);
TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBagWinners", EmbeddingBagWinners);
TF_OPS_REGISTER_KERNEL("TfOpsResourceEmbeddingBagWinners", EmbeddingBagWinners);
TF_OPS_REGISTER_KERNEL("TfOpsEmbeddingBagGrad", EmbeddingBagGrad);

}  // namespace
}  // namespace tf_ops
