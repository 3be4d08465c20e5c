#include "cc/lib/cross/cross.h"

#include <algorithm>

#include "cc/base/limits.h"
#include "cc/kernels/kernel.h"
#include "cc/kernels/string_writer.h"
#include "tensorflow/core/platform/fingerprint.h"

namespace tf_ops::cross {
namespace {

class CrossKernel : public Kernel {
 public:
  explicit CrossKernel(OpKernelConstruction* c)
      : Kernel(c),
        is_ragged_(Attribute<std::vector<bool>>(c, "is_ragged")),
        dense_last_(Attribute<bool>(c, "dense_last")) {}

 protected:
  virtual Status Fill(const Call& call, const Columns& columns, const Rows& crosses) const = 0;

 private:
  Status Run(const Call& call) const final {
    Columns columns;
    TF_OPS_TRY(ViewColumns(call, &columns));
    Buffer<int64_t> splits;
    TF_OPS_TRY(CountCrosses(columns, &splits, call.workers()));
    TF_OPS_TRY(call.OutputSplits(1, splits));
    // The columns are reordered after the checks, so that errors number them as the caller does.
    if (dense_last_) {
      std::stable_partition(columns.begin(), columns.end(),
                            [](const Column& column) { return column.rows.is_ragged(); });
    }
    return Fill(call, columns, Rows::Trusted(splits));
  }

  Status ViewColumns(const Call& call, Columns* columns) const {
    const tensorflow::OpInputList values = call.InputList("values");
    const tensorflow::OpInputList splits = call.InputList("row_splits");
    const int num_ragged = std::count(is_ragged_.begin(), is_ragged_.end(), true);
    if (static_cast<int>(is_ragged_.size()) != values.size() || num_ragged != splits.size()) {
      return InvalidArgument("is_ragged describes ", is_ragged_.size(), " columns, ", num_ragged,
                             " of them ragged, but there are ", values.size(), " values and ",
                             splits.size(), " row_splits");
    }
    columns->resize(values.size());
    for (int c = 0, next_splits = 0; c < values.size(); ++c) {
      const std::string name = "inputs[" + std::to_string(c) + "]";
      const Tensor& tensor = values[c];
      Column& column = (*columns)[c];
      if (is_ragged_[c]) {
        TF_OPS_TRY(ViewRows(name, tensor, &splits[next_splits++], 0, &column.rows));
      } else if (tensor.dims() == 1 || tensor.dims() == 2) {
        const int64_t length = tensor.dims() == 2 ? tensor.dim_size(1) : 1;
        TF_OPS_TRY(Rows::Dense(name, {tensor.dim_size(0)}, length, &column.rows));
      } else {
        return InvalidArgument(name, " must have rank 1 or 2, but has shape ",
                               ToString(ShapeOf(tensor)));
      }
      if (tensor.dtype() == tensorflow::DT_STRING) {
        column.strings = StringsOf(tensor);
      } else {
        column.integers = IntegersOf(tensor);
      }
    }
    return {};
  }

  const std::vector<bool> is_ragged_;
  const bool dense_last_;
};

class CrossJoined final : public CrossKernel {
 public:
  using CrossKernel::CrossKernel;

  Status Fill(const Call& call, const Columns& columns, const Rows& crosses) const override {
    TF_OPS_TRY(CheckRank("separator", call.Input("separator"), 0));
    const std::string_view separator = StringsOf(call.Input("separator"))[0];
    const double bytes = JoinedBytes(columns, crosses, separator, call.workers()) +
                         static_cast<double>(crosses.num_values()) * sizeof(tsl::tstring);
    if (!most_cross_bytes.Allows(bytes)) {
      return most_cross_bytes.Refuse("the crosses of inputs would take up to", bytes, "bytes");
    }
    if (!FitsInMemory(bytes)) return TooLarge("the crosses of inputs", bytes);
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(0, {crosses.num_values()}, &out));
    JoinCrosses(columns, crosses, separator, WriterOf(DataOf<tsl::tstring>(*out)), call.workers());
    return {};
  }
};

class CrossHashed final : public CrossKernel {
 public:
  explicit CrossHashed(OpKernelConstruction* c)
      : CrossKernel(c),
        hash_{static_cast<uint64_t>(Attribute<int64_t>(c, "hash_key")),
              Attribute<int64_t>(c, "num_buckets"),
              [](std::string_view text) { return tsl::Fingerprint64(text); }} {}

  Status Fill(const Call& call, const Columns& columns, const Rows& crosses) const override {
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(0, {crosses.num_values()}, &out));
    HashCrosses(columns, crosses, hash_, DataOf<int64_t>(*out), call.workers());
    return {};
  }

 private:
  const CrossHash hash_;
};

TF_OPS_REGISTER_KERNEL("TfOpsCross", CrossJoined);
TF_OPS_REGISTER_KERNEL("TfOpsCrossHashed", CrossHashed);

}  // namespace
}  // namespace tf_ops::cross
