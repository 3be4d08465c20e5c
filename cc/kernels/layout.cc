#include "cc/base/limits.h"
#include "cc/kernels/kernel.h"
#include "cc/lib/layout/sparse.h"

namespace tf_ops::layout {
namespace {

class SparseToRowSplits final : public Kernel {
 public:
  explicit SparseToRowSplits(OpKernelConstruction* c)
      : Kernel(c), argument_(Attribute<std::string>(c, "argument")) {}

  Status Run(const Call& call) const override {
    const Tensor &indices = call.Input("indices"), &shape = call.Input("dense_shape");
    const Shape dense_shape(DataOf<int64_t>(shape), DataOf<int64_t>(shape) + shape.NumElements());
    if (shape.dims() != 1 || dense_shape.empty() || indices.dims() != 2 ||
        indices.dim_size(1) != shape.NumElements()) {
      return InvalidArgument(argument_,
                             " must be a sparse tensor of rank 1 or more, but has "
                             "dense_shape ",
                             ToString(dense_shape), " and indices of shape ",
                             ToString(ShapeOf(indices)));
    }
    int64_t rows = 0;
    TF_OPS_TRY(CountSparseRows(argument_, dense_shape, indices.dim_size(0), &rows));
    Tensor* splits = nullptr;
    TF_OPS_TRY(call.Allocate(0, {rows + 1}, &splits));
    return SparseToSplits(argument_, DataOf<int64_t>(indices), indices.dim_size(0), dense_shape,
                          rows, DataOf<int64_t>(*splits), call.workers());
  }

 private:
  const std::string argument_;
};

class RowSplitsToSparse final : public Kernel {
 public:
  using Kernel::Kernel;

  Status Run(const Call& call) const override {
    TF_OPS_TRY(CheckRank("row_splits", call.Input("row_splits"), 1));
    const Integers splits = IntegersOf(call.Input("row_splits"));
    Rows rows;
    TF_OPS_TRY(Rows::Ragged("input", splits, splits.size() ? splits[splits.size() - 1] : 0, &rows));
    // Only crosses are made sparse by this op, so their limit applies.
    if (!most_crosses.Allows(rows.num_values())) {
      return most_crosses.Refuse("row_splits claim", rows.num_values(), "crosses");
    }
    Tensor *indices = nullptr, *dense_shape = nullptr;
    TF_OPS_TRY(call.Allocate(0, {rows.num_values(), 2}, &indices));
    TF_OPS_TRY(call.Allocate(1, {2}, &dense_shape));
    int64_t* sizes = DataOf<int64_t>(*dense_shape);
    sizes[0] = rows.count();
    sizes[1] = RowsToSparse(rows, DataOf<int64_t>(*indices), call.workers());
    return {};
  }
};

class MatchLayout final : public Kernel {
 public:
  explicit MatchLayout(OpKernelConstruction* c)
      : Kernel(c), message_(Attribute<std::string>(c, "message")) {}

  Status Run(const Call& call) const override {
    const Tensor &actual = call.Input("actual"), &expected = call.Input("expected");
    const Shape shape = ShapeOf(actual);
    if (shape != ShapeOf(expected)) {
      return InvalidArgument(message_, " has shape ", ToString(shape), ", not ",
                             ToString(ShapeOf(expected)));
    }
    const Integers given = IntegersOf(actual), wanted = IntegersOf(expected);
    for (int64_t i = 0; actual.data() != expected.data() && i < given.size(); ++i) {
      if (given[i] != wanted[i]) {
        return InvalidArgument(message_, ToString(Coordinates(shape, i)), " = ", given[i], ", not ",
                               wanted[i]);
      }
    }
    call.context()->set_output(0, call.Input("then"));
    return {};
  }

 private:
  const std::string message_;
};

TF_OPS_REGISTER_KERNEL("TfOpsSparseToRowSplits", SparseToRowSplits);
TF_OPS_REGISTER_KERNEL("TfOpsRowSplitsToSparse", RowSplitsToSparse);
TF_OPS_REGISTER_KERNEL("TfOpsMatchLayout", MatchLayout);

}  // namespace
}  // namespace tf_ops::layout
