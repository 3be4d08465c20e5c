#include "cc/kernels/kernel.h"
#include "cc/lib/sequence/decode.h"

namespace tf_ops {
namespace {

Status ViewSequences(const Call& call, const Tensor& scores, std::string_view lengths_name,
                     Sequences* sequences) {
  if (scores.dims() != 2 && scores.dims() != 3) {
    return InvalidArgument(
        "scores must be [batch, steps, states] or [steps, states], but has "
        "shape ",
        ToString(ShapeOf(scores)));
  }
  TF_OPS_TRY(call.InputRows("scores", scores, /*item_rank=*/1, &sequences->rows));
  Shape steps = ShapeOf(scores);
  steps.pop_back();
  // Steps with no states take no memory, so there may be more of them than could be visited.
  const double tag_bytes = static_cast<double>(sequences->rows.num_values()) * sizeof(int32_t);
  if (!FitsInMemory(tag_bytes))
    return TooLarge(Concat("tags of shape ", ToString(steps)), tag_bytes);

  const Tensor *lengths = nullptr, *mask = nullptr;
  TF_OPS_TRY(call.OptionalInput("lengths", &lengths));
  TF_OPS_TRY(call.OptionalInput("mask", &mask));
  if (mask) {
    TF_OPS_TRY(CheckShape("mask", *mask, steps));
    sequences->mask = DataOf<bool>(*mask);
  }
  if (lengths) {
    if (lengths->dims() > 0) TF_OPS_TRY(CheckRank(lengths_name, *lengths, 1));
    sequences->lengths = IntegersOf(*lengths);
  }
  return sequences->CheckLengths(lengths_name);
}

class ConstrainedDecode final : public Kernel {
 public:
  explicit ConstrainedDecode(OpKernelConstruction* c)
      : Kernel(c),
        method_(Attribute<std::string>(c, "method") == "greedy" ? Method::kGreedy
                                                                : Method::kViterbi),
        space_(Attribute<bool>(c, "use_log_space") ? Space::kLog : Space::kProduct),
        start_and_end_(Attribute<std::string>(c, "start_and_end")),
        lengths_name_(Attribute<std::string>(c, "lengths_name")),
        packed_(Attribute<bool>(c, "packed")) {}

  Status Run(const Call& call) const override {
    return input_type(0) == tensorflow::DT_FLOAT ? RunAs<float>(call) : RunAs<double>(call);
  }

 private:
  template <class T>
  Status RunAs(const Call& call) const {
    const Tensor& scores = call.Input("scores");
    Sequences sequences;
    TF_OPS_TRY(ViewSequences(call, scores, lengths_name_, &sequences));
    Shape shape = ShapeOf(scores);
    const int64_t states = shape.back();
    shape.pop_back();
    if (states > INT32_MAX) {
      return InvalidArgument("scores has ", states, " states, more than int32 tags can name");
    }

    Transitions<T> transitions;
    // Empty lists give scores of shape [0, 0], which no matrix would fit.
    if (states > 0 || sequences.rows.num_values() > 0) {
      SquareMatrix<T> weights;
      SquareMatrix<bool> allowed;
      TF_OPS_TRY(ViewMatrix(call, "transition_weights", states, &weights));
      TF_OPS_TRY(ViewMatrix(call, "allowed_transitions", states, &allowed));
      TF_OPS_TRY(transitions.Fold(states, weights, allowed, space_));
    }

    const Buffer<int64_t> splits = sequences.KeptSplits();
    const Rows kept = Rows::Trusted(splits);
    Tensor* tags = nullptr;
    TF_OPS_TRY(call.Allocate(0, packed_ ? Shape{kept.num_values()} : shape, &tags));
    TF_OPS_TRY(call.OutputSplits(1, splits));
    return Decode(method_, DataOf<T>(scores), sequences, transitions, packed_ ? &kept : nullptr,
                  DataOf<int32_t>(*tags), call.workers());
  }

  template <class T>
  Status ViewMatrix(const Call& call, std::string_view name, int64_t states,
                    SquareMatrix<T>* matrix) const {
    const Tensor* tensor = nullptr;
    TF_OPS_TRY(call.OptionalInput(name, &tensor));
    if (tensor == nullptr || tensor->NumElements() == 0) return {};
    const Shape shape = ShapeOf(*tensor), plain = {states, states},
                bounded = {states + 1, states + 1};
    const bool may_be_plain = start_and_end_ != "yes", may_be_bounded = start_and_end_ != "no";
    if (!(may_be_plain && shape == plain) && !(may_be_bounded && shape == bounded)) {
      return InvalidArgument(name, " has shape ", ToString(shape), ", but ", states,
                             " states need ", ToString(plain), " without start and end states, or ",
                             ToString(bounded), " with them",
                             may_be_plain != may_be_bounded ? " (use_start_and_end_states)" : "");
    }
    *matrix = {DataOf<T>(*tensor), shape[0]};
    return {};
  }

  const Method method_;
  const Space space_;
  const std::string start_and_end_;
  const std::string lengths_name_;
  const bool packed_;
};

TF_OPS_REGISTER_KERNEL("TfOpsConstrainedDecode", ConstrainedDecode);

}  // namespace
}  // namespace tf_ops
