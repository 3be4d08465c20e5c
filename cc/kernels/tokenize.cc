#include "cc/lib/tokenize/tokenize.h"

#include "cc/kernels/kernel.h"
#include "cc/kernels/string_writer.h"

namespace tf_ops::tokenize {
namespace {

class TokenizeKernel : public Kernel {
 public:
  explicit TokenizeKernel(OpKernelConstruction* c)
      : Kernel(c),
        character_offsets_(Attribute<std::string>(c, "offset_unit") == "char"),
        strict_utf8_(Attribute<std::string>(c, "errors") == "strict"),
        values_name_(Attribute<std::string>(c, "values_name")) {}

 protected:
  // The caller has filled in the rows and decisions of `input` from the op's input `name`.
  Status Tokenize(const Call& call, std::string_view name, TokenizerInput& input) const {
    const Tensor& strings = call.Input("strings");
    const Shape& outer = input.rows.outer();
    // Ragged strings and ragged decisions arrive flattened, so only their counts can be compared.
    const bool flattened = strings.dims() == 1 || call.InputList("row_splits").size() == 1;
    if (flattened ? strings.NumElements() != input.rows.count() : ShapeOf(strings) != outer) {
      return InvalidArgument(name, " must have a row for each string, but has ", ToString(outer),
                             " rows for strings of shape ", ToString(ShapeOf(strings)));
    }
    const Tensor& force = call.Input("force_split_at_break_character");
    TF_OPS_TRY(CheckRank("force_split_at_break_character", force, 0));
    input.rows.set_values_name(values_name_);
    input.strings = StringsOf(strings);
    input.split_after_space = *DataOf<Flag>(force) != 0;
    input.character_offsets = character_offsets_;
    input.strict_utf8 = strict_utf8_;

    Cuts cuts;
    TF_OPS_TRY(FindCuts(input, &cuts, call.workers()));
    const int64_t size = cuts.token_splits[input.rows.count()];
    Tensor* out[3];
    for (int i = 0; i < 3; ++i) TF_OPS_TRY(call.Allocate(i, {size}, &out[i]));
    WriteTokens(input, cuts, WriterOf(DataOf<tsl::tstring>(*out[0])), DataOf<int64_t>(*out[1]),
                DataOf<int64_t>(*out[2]), call.workers());
    return call.OutputSplits(3, cuts.token_splits);
  }

 private:
  const bool character_offsets_;
  const bool strict_utf8_;
  const std::string values_name_;
};

class TokenizeFromLogits final : public TokenizeKernel {
 public:
  using TokenizeKernel::TokenizeKernel;

  Status Run(const Call& call) const override {
    const Tensor& logits = call.Input("logits");
    TokenizerInput input;
    TF_OPS_TRY(call.InputRows("logits", logits, /*item_rank=*/1, &input.rows));
    if (logits.dim_size(logits.dims() - 1) != 2) {
      return InvalidArgument("logits must end in an axis of 2, (split, merge), but has shape ",
                             ToString(ShapeOf(logits)));
    }
    if (logits.dtype() == tensorflow::DT_FLOAT) {
      input.decisions = Logits<float>{DataOf<float>(logits)};
    } else {
      input.decisions = Logits<double>{DataOf<double>(logits)};
    }
    return Tokenize(call, "logits", input);
  }
};

class TokenizeFromLabels final : public TokenizeKernel {
 public:
  explicit TokenizeFromLabels(OpKernelConstruction* c)
      : TokenizeKernel(c), negative_merges_(Attribute<bool>(c, "negative_merges")) {}

  Status Run(const Call& call) const override {
    const Tensor& labels = call.Input("labels");
    TokenizerInput input;
    TF_OPS_TRY(call.InputRows("labels", labels, /*item_rank=*/0, &input.rows));
    if (labels.dtype() == tensorflow::DT_INT32) {
      input.decisions = Labels<int32_t>{DataOf<int32_t>(labels), negative_merges_};
    } else {
      input.decisions = Labels<int64_t>{DataOf<int64_t>(labels), negative_merges_};
    }
    return Tokenize(call, "labels", input);
  }

 private:
  const bool negative_merges_;
};

TF_OPS_REGISTER_KERNEL("TfOpsTokenizeFromLogits", TokenizeFromLogits);
TF_OPS_REGISTER_KERNEL("TfOpsTokenizeFromLabels", TokenizeFromLabels);

}  // namespace
}  // namespace tf_ops::tokenize
