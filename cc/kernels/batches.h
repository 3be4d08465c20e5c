// The inputs that the decoders and the CRF share, checked and seen as a Batch.
#ifndef TF_OPS_KERNELS_BATCHES_H_
#define TF_OPS_KERNELS_BATCHES_H_

#include <string>
#include <string_view>

#include "cc/base/limits.h"
#include "cc/kernels/kernel.h"
#include "cc/lib/sequence/batch.h"

namespace tf_ops::sequence {

inline Shape StepsOf(const Tensor& scores) {
  Shape steps = ShapeOf(scores);
  steps.pop_back();
  return steps;
}

inline Status OptionalInput(const Call& call, std::string_view name, const Shape& shape,
                            const Tensor** tensor) {
  TF_OPS_TRY(call.OptionalInput(name, tensor));
  return *tensor ? CheckShape(name, **tensor, shape) : Status();
}

inline Status ViewSequences(const Call& call, const Tensor& scores, std::string_view lengths_name,
                            Sequences* sequences) {
  if (scores.dims() != 2 && scores.dims() != 3) {
    return InvalidArgument("scores must be [batch, steps, states] or [steps, states], ",
                           "but has shape ", ToString(ShapeOf(scores)));
  }
  TF_OPS_TRY(call.InputRows("scores", scores, /*item_rank=*/1, &sequences->rows));
  const Shape steps = StepsOf(scores);
  if (scores.NumElements() == 0) TF_OPS_TRY(CheckEmptyRows("scores", CountElements(steps)));

  const Tensor *lengths = nullptr, *mask = nullptr;
  TF_OPS_TRY(call.OptionalInput("lengths", &lengths));
  TF_OPS_TRY(OptionalInput(call, "mask", steps, &mask));
  if (mask) sequences->mask = DataOf<Flag>(*mask);
  if (lengths) {
    if (lengths->dims() > 0) TF_OPS_TRY(CheckRank(lengths_name, *lengths, 1));
    sequences->lengths = IntegersOf(*lengths);
  }
  return sequences->CheckLengths(lengths_name);
}

// `start_and_end` is the attribute of that name. A null `tensor` leaves the matrix empty.
template <class T>
Status ViewMatrix(std::string_view name, const Tensor* tensor, int64_t states,
                  std::string_view start_and_end, SquareMatrix<T>* matrix) {
  if (tensor == nullptr) return {};
  const Shape shape = ShapeOf(*tensor), plain = {states, states},
              bounded = {states + 1, states + 1};
  const bool may_be_plain = start_and_end != "yes", may_be_bounded = start_and_end != "no";
  if (!(may_be_plain && shape == plain) && !(may_be_bounded && shape == bounded)) {
    return InvalidArgument(name, " has shape ", ToString(shape), ", but ", states, " states need ",
                           ToString(plain), " without start and end states, or ", ToString(bounded),
                           " with them",
                           may_be_plain != may_be_bounded ? " (use_start_and_end_states)" : "");
  }
  *matrix = {DataOf<T>(*tensor), shape[0]};
  return {};
}

// Reads an optional matrix. A matrix without elements counts as absent.
inline Status OptionalMatrix(const Call& call, std::string_view name, const Tensor** tensor) {
  TF_OPS_TRY(call.OptionalInput(name, tensor));
  if (*tensor && (*tensor)->NumElements() == 0) *tensor = nullptr;
  return {};
}

// The decoders and the CRF read a batch in the same way, except for these names and options.
struct Conventions {
  std::string weights_name;
  std::string lengths_name = "lengths";
  std::string start_and_end = "by_shape";
  Space space = Space::kLog;
};

template <class T>
Status ViewBatch(const Call& call, const Tensor* weights_tensor, const Conventions& conventions,
                 Batch<T>* batch) {
  const Tensor& scores = call.Input("scores");
  TF_OPS_TRY(ViewSequences(call, scores, conventions.lengths_name, &batch->sequences));
  const int64_t states = scores.dim_size(scores.dims() - 1);
  if (states > INT32_MAX) {
    return InvalidArgument("scores has ", states, " states, more than int32 tags can name");
  }
  batch->scores = {DataOf<T>(scores), nullptr, states, scores.NumElements()};

  // Empty lists give scores of shape [0, 0], which no matrix would fit.
  if (states > 0 || batch->sequences.rows.num_values() > 0) {
    const Tensor* allowed_tensor = nullptr;
    TF_OPS_TRY(OptionalMatrix(call, "allowed_transitions", &allowed_tensor));
    SquareMatrix<T> weights;
    SquareMatrix<Flag> allowed;
    const std::string& start_and_end = conventions.start_and_end;
    TF_OPS_TRY(
        ViewMatrix(conventions.weights_name, weights_tensor, states, start_and_end, &weights));
    TF_OPS_TRY(ViewMatrix("allowed_transitions", allowed_tensor, states, start_and_end, &allowed));
    // If the scores and both matrices are empty, the shape may claim any number of states. The
    // transitions are then left empty, so that this number allocates nothing.
    if (scores.NumElements() > 0 || weights.size > 0 || allowed.size > 0) {
      batch->transitions = Transitions<T>(states, weights, allowed, conventions.space);
    }
  }
  batch->kept_splits = batch->sequences.KeptSplits();
  return {};
}

}  // namespace tf_ops::sequence

#endif  // TF_OPS_KERNELS_BATCHES_H_
