#include "cc/lib/unique/unique.h"

#include <algorithm>
#include <limits>

#include "cc/base/limits.h"
#include "cc/kernels/kernel.h"
#include "cc/kernels/string_writer.h"

namespace tf_ops::unique {
namespace {

// Views each element of `x` as an item. Any nonzero byte is a true boolean, so booleans are first
// copied to `flags` as 0 or 1.
Items ElementsOf(const Tensor& x, Buffer<Flag>* flags) {
  Items items;
  items.count = x.NumElements();
  if (x.dtype() == tensorflow::DT_STRING) {
    items.strings = StringsOf(x);
    return items;
  }
  items.numbers = x.data();
  items.number_bytes = DataTypeSize(x.dtype());
  if (x.dtype() == tensorflow::DT_BOOL) {
    *flags = Buffer<Flag>(items.count);
    const Flag* given = DataOf<Flag>(x);
    std::transform(given, given + items.count, flags->data(), [](Flag f) { return f != 0; });
    items.numbers = flags->data();
  }
  if (DataTypeIsFloating(x.dtype())) items.infinity_bits = InfinityBits(FloatTypeOf(x));
  return items;
}

// Fills output 0 with the picked items.
Status OutputItems(const Call& call, const Items& items, const Buffer<int64_t>& picks,
                   const Shape& shape) {
  Tensor* out = nullptr;
  TF_OPS_TRY(call.Allocate(0, shape, &out));
  if (items.strings) {
    GatherStrings(items, picks, WriterOf(DataOf<tsl::tstring>(*out)), call.workers());
  } else {
    GatherNumbers(items, picks, out->data(), call.workers());
  }
  return {};
}

class UniqueKernel final : public Kernel {
 public:
  explicit UniqueKernel(OpKernelConstruction* c)
      : Kernel(c),
        axis_(Attribute<std::vector<int64_t>>(c, "axis")),
        with_indices_(Attribute<bool>(c, "with_indices")),
        with_counts_(Attribute<bool>(c, "with_counts")) {}

  Status Run(const Call& call) const override {
    return output_type(1) == tensorflow::DT_INT32 ? RunAs<int32_t>(call) : RunAs<int64_t>(call);
  }

 private:
  template <class Index>
  Status RunAs(const Call& call) const {
    const Tensor& x = call.Input("x");
    Buffer<Flag> flags;
    Items items = ElementsOf(x, &flags);
    Shape y_shape = {0}, inverse_shape = ShapeOf(x);
    int axis = 0;
    if (!axis_.empty()) {
      TF_OPS_TRY(SliceAlongAxis(x, &axis, &items));
      y_shape = std::exchange(inverse_shape, {items.count});
    }
    if (items.count > std::numeric_limits<Index>::max()) {
      return InvalidArgument("x has ", items.count,
                             " items, more than int32 can index; pass out_idx=tf.int64");
    }
    if (x.NumElements() == 0) TF_OPS_TRY(CheckEmptyRows("x", items.count));
    const Tensor* amounts = nullptr;
    TF_OPS_TRY(call.OptionalInput("amounts", &amounts));
    if (amounts) TF_OPS_TRY(CheckShape("counts", *amounts, inverse_shape));

    Tensor *inverse = nullptr, *counts = nullptr;
    TF_OPS_TRY(call.Allocate(2, inverse_shape, &inverse));
    Buffer<int64_t> firsts;
    TF_OPS_TRY(Unique(items, DataOf<Index>(*inverse), &firsts, call.workers()));
    y_shape[axis] = firsts.size();
    TF_OPS_TRY(OutputItems(call, items, firsts, y_shape));

    const Buffer<int64_t> none;
    TF_OPS_TRY(call.OutputIndices(1, with_indices_ ? firsts : none, items.count));
    TF_OPS_TRY(call.Allocate(3, {with_counts_ ? firsts.size() : 0}, &counts));
    if (!with_counts_) return {};
    const Integers given = amounts ? IntegersOf(*amounts) : Integers();
    return CountItems(DataOf<Index>(*inverse), items.count, amounts ? &given : nullptr,
                      firsts.size(), DataOf<Index>(*counts), call.workers());
  }

  Status SliceAlongAxis(const Tensor& x, int* axis, Items* items) const {
    const int rank = x.dims();
    if (axis_.size() > 1 || axis_[0] < -rank || axis_[0] >= rank) {
      return InvalidArgument("axis = ", ToString(axis_), " must be one axis in [", -rank, ", ",
                             rank, ") for x of shape ", ToString(ShapeOf(x)));
    }
    *axis = axis_[0] < 0 ? axis_[0] + rank : axis_[0];
    items->count = x.dim_size(*axis);
    if (x.NumElements() == 0) {
      items->inner = 0;  // The other axes of an empty tensor could overflow a product.
      return {};
    }
    for (int i = 0; i < *axis; ++i) items->outer *= x.dim_size(i);
    for (int i = *axis + 1; i < rank; ++i) items->inner *= x.dim_size(i);
    return {};
  }

  const std::vector<int64_t> axis_;
  const bool with_indices_;
  const bool with_counts_;
};

class UniquePerRowKernel final : public Kernel {
 public:
  using Kernel::Kernel;

  Status Run(const Call& call) const override {
    Rows rows;
    TF_OPS_TRY(call.InputRows("x", call.Input("x"), /*item_rank=*/0, &rows));
    Buffer<Flag> flags;
    const Items items = ElementsOf(call.Input("x"), &flags);
    RowUniques uniques;
    TF_OPS_TRY(UniquePerRow(items, rows, &uniques, call.workers()));
    const int64_t size = uniques.firsts.size();
    TF_OPS_TRY(OutputItems(call, items, uniques.firsts, {size}));
    Tensor* counts = nullptr;
    TF_OPS_TRY(call.Allocate(1, {size}, &counts));
    ParallelFor(call.workers(), size, /*item_ns=*/0.3, [&](int64_t begin, int64_t end) {
      std::copy_n(&uniques.counts[begin], end - begin, DataOf<int32_t>(*counts) + begin);
    });
    return call.OutputSplits(2, uniques.splits);
  }
};

TF_OPS_REGISTER_KERNEL("TfOpsUnique", UniqueKernel);
TF_OPS_REGISTER_KERNEL("TfOpsUniquePerRow", UniquePerRowKernel);

}  // namespace
}  // namespace tf_ops::unique
