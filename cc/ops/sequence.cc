#include "cc/ops/shapes.h"

namespace tf_ops {
namespace {

absl::Status DecodeShape(InferenceContext* c) {
  ShapeHandle outer, steps;
  TF_RETURN_IF_ERROR(OuterShape(c, c->input(0), /*item_rank=*/1, &outer));
  TF_RETURN_IF_ERROR(SetRaggedOutputs(c, outer));
  bool packed = true;
  TF_RETURN_IF_ERROR(c->GetAttr("packed", &packed));
  TF_RETURN_IF_ERROR(c->Subshape(c->input(0), 0, -1, &steps));
  if (!packed) c->set_output(0, steps);
  return absl::OkStatus();
}

absl::Status CrfScoreShape(InferenceContext* c) {
  ShapeHandle outer;
  TF_RETURN_IF_ERROR(OuterShape(c, c->input(0), /*item_rank=*/1, &outer));
  c->set_output(0, outer);
  return absl::OkStatus();
}

// Output i is shaped like input i: the scores, then the transitions.
absl::Status LikeInputs(InferenceContext* c) {
  for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->input(i));
  return absl::OkStatus();
}

absl::Status CrfDecodeShape(InferenceContext* c) {
  ShapeHandle tags, scores;
  TF_RETURN_IF_ERROR(OuterShape(c, c->input(0), /*item_rank=*/1, &scores));
  TF_RETURN_IF_ERROR(c->Subshape(c->input(0), 0, -1, &tags));
  if (!InputShapes(c, "k").empty()) {
    DimensionHandle k;
    TF_RETURN_IF_ERROR(c->MakeDimForScalarInput(c->num_inputs() - 1, &k));
    TF_RETURN_IF_ERROR(c->Concatenate(scores, c->Vector(k), &scores));
    ShapeHandle rows, steps;
    TF_RETURN_IF_ERROR(c->Subshape(tags, 0, -1, &rows));
    TF_RETURN_IF_ERROR(c->Subshape(tags, -1, &steps));
    TF_RETURN_IF_ERROR(c->Concatenate(rows, c->Vector(k), &tags));
    TF_RETURN_IF_ERROR(c->Concatenate(tags, steps, &tags));
  }
  TF_RETURN_IF_ERROR(SetCountableOutput(c, 0, tags));
  return SetCountableOutput(c, 1, scores);
}

template <int kItemRank>
absl::Status SpansShape(InferenceContext* c) {
  ShapeHandle outer;
  TF_RETURN_IF_ERROR(OuterShape(c, c->input(0), kItemRank, &outer));
  return SetRaggedOutputs(c, outer);
}

}  // namespace

REGISTER_OP("TfOpsConstrainedDecode")
    .Input("scores: T")
    .Input("row_splits: Tsplits")
    .Input("lengths: Tlengths")
    .Input("mask: Tmask")
    .Input("allowed_transitions: Tallowed")
    .Input("transition_weights: num_weights * T")
    .Output("tags: int32")
    .Output("tag_splits: int64")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("T: {float, double}")
    .Attr("Tlengths: list({int32, int64}) >= 0")
    .Attr("Tmask: list({bool}) >= 0")
    .Attr("Tallowed: list({bool}) >= 0")
    .Attr("num_weights: int >= 0")
    .Attr("method: {'viterbi', 'greedy'} = 'viterbi'")
    .Attr("use_log_space: bool = true")
    .Attr("start_and_end: {'yes', 'no', 'by_shape'} = 'by_shape'")
    .Attr("lengths_name: string = 'lengths'")
    .Attr("packed: bool = true")
    .SetShapeFn(DecodeShape)
    .Doc(R"doc(
Finds the best legal path through the scores of each row.

Both matrices are [states, states], indexed [from, to], and may have one more row and column for the
start and the end. Ties go to the highest state. Where there is no legal path, the tags are -1.

scores: [batch, steps, states], or [steps, states] for one row or for ragged rows.
row_splits: The row splits of ragged rows, or an empty list.
lengths: The number of leading steps that count in each row, or an empty list.
mask: Whether each step counts, or an empty list.
allowed_transitions: Whether each transition is legal, or an empty list.
transition_weights: The weight of each transition, or an empty list.
tags: The chosen states. See `packed`.
tag_splits: The row splits of the steps that count.
method: "viterbi" finds the best whole path, and "greedy" the best next state at each step.
use_log_space: Whether scores and weights add along a path. Otherwise they multiply.
start_and_end: Whether the matrices hold the start and the end. "by_shape" accepts either size.
lengths_name: What error messages call the lengths.
packed: Whether `tags` is flat and holds only the steps that count. Otherwise it has the shape of
  the steps, with -1 at those that do not count.
)doc");

REGISTER_OP("TfOpsCrfScore")
    .Input("scores: T")
    .Input("transitions: T")
    .Input("row_splits: Tsplits")
    .Input("lengths: Tlengths")
    .Input("mask: Tmask")
    .Input("allowed_transitions: Tallowed")
    .Input("allowed_tags: Tallowed_tags")
    .Input("tags: Ttags")
    .Output("score: T")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("T: {float, double}")
    .Attr("Tlengths: list({int32, int64}) >= 0")
    .Attr("Tmask: list({bool}) >= 0")
    .Attr("Tallowed: list({bool}) >= 0")
    .Attr("Tallowed_tags: list({bool}) >= 0")
    .Attr("Ttags: list({int32, int64}) >= 0")
    .Attr("normalize: bool")
    .SetShapeFn(CrfScoreShape)
    .Doc(R"doc(
Scores one path, or all legal paths, through each row of a linear-chain CRF.

With `tags`, the result is the score of that path, and `normalize` makes it the log-likelihood.
Without them, it is the log-partition, and `normalize` subtracts the log-partition that ignores
`allowed_tags`.

scores: [batch, steps, states], or [steps, states] for one row or for ragged rows.
transitions: [states, states], indexed [from, to]. One more row and column hold the start and end.
row_splits: The row splits of ragged rows, or an empty list.
lengths: The number of leading steps that count in each row, or an empty list.
mask: Whether each step counts, or an empty list.
allowed_transitions: Whether each transition is legal, or an empty list.
allowed_tags: Whether each state is legal at each step, shaped like `scores`, or an empty list.
tags: The path to score, with a state for each step, or an empty list.
score: One number for each row. An empty row scores 0.
normalize: Whether the log-partition is subtracted.
)doc");

REGISTER_OP("TfOpsCrfScoreGrad")
    .Input("scores: T")
    .Input("transitions: T")
    .Input("row_splits: Tsplits")
    .Input("lengths: Tlengths")
    .Input("mask: Tmask")
    .Input("allowed_transitions: Tallowed")
    .Input("allowed_tags: Tallowed_tags")
    .Input("tags: Ttags")
    .Input("gradient: T")
    .Output("scores_gradient: T")
    .Output("transitions_gradient: T")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("T: {float, double}")
    .Attr("Tlengths: list({int32, int64}) >= 0")
    .Attr("Tmask: list({bool}) >= 0")
    .Attr("Tallowed: list({bool}) >= 0")
    .Attr("Tallowed_tags: list({bool}) >= 0")
    .Attr("Ttags: list({int32, int64}) >= 0")
    .Attr("normalize: bool")
    .SetShapeFn(LikeInputs)
    .Doc(R"doc(
Computes the gradients of TfOpsCrfScore.

scores: [batch, steps, states], or [steps, states] for one row or for ragged rows.
transitions: [states, states], indexed [from, to]. One more row and column hold the start and end.
row_splits: The row splits of ragged rows, or an empty list.
lengths: The number of leading steps that count in each row, or an empty list.
mask: Whether each step counts, or an empty list.
allowed_transitions: Whether each transition is legal, or an empty list.
allowed_tags: Whether each state is legal at each step, shaped like `scores`, or an empty list.
tags: The path to score, with a state for each step, or an empty list.
gradient: The gradient of the score of each row.
scores_gradient: Shaped like `scores`.
transitions_gradient: Shaped like `transitions`.
normalize: Whether the log-partition is subtracted.
)doc");

REGISTER_OP("TfOpsCrfMarginals")
    .Input("scores: T")
    .Input("transitions: T")
    .Input("row_splits: Tsplits")
    .Input("lengths: Tlengths")
    .Input("mask: Tmask")
    .Input("allowed_transitions: Tallowed")
    .Input("allowed_tags: Tallowed_tags")
    .Output("marginals: T")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("T: {float, double}")
    .Attr("Tlengths: list({int32, int64}) >= 0")
    .Attr("Tmask: list({bool}) >= 0")
    .Attr("Tallowed: list({bool}) >= 0")
    .Attr("Tallowed_tags: list({bool}) >= 0")
    .SetShapeFn(LikeInputs)
    .Doc(R"doc(
Computes the probability of each state at each step of a linear-chain CRF.

scores: [batch, steps, states], or [steps, states] for one row or for ragged rows.
transitions: [states, states], indexed [from, to]. One more row and column hold the start and end.
row_splits: The row splits of ragged rows, or an empty list.
lengths: The number of leading steps that count in each row, or an empty list.
mask: Whether each step counts, or an empty list.
allowed_transitions: Whether each transition is legal, or an empty list.
allowed_tags: Whether each state is legal at each step, shaped like `scores`, or an empty list.
marginals: Shaped like `scores`, with zeros at the steps that do not count.
)doc");

REGISTER_OP("TfOpsCrfMarginalsGrad")
    .Input("scores: T")
    .Input("transitions: T")
    .Input("row_splits: Tsplits")
    .Input("lengths: Tlengths")
    .Input("mask: Tmask")
    .Input("allowed_transitions: Tallowed")
    .Input("allowed_tags: Tallowed_tags")
    .Input("gradient: T")
    .Output("scores_gradient: T")
    .Output("transitions_gradient: T")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("T: {float, double}")
    .Attr("Tlengths: list({int32, int64}) >= 0")
    .Attr("Tmask: list({bool}) >= 0")
    .Attr("Tallowed: list({bool}) >= 0")
    .Attr("Tallowed_tags: list({bool}) >= 0")
    .SetShapeFn(LikeInputs)
    .Doc(R"doc(
Computes the gradients of TfOpsCrfMarginals.

scores: [batch, steps, states], or [steps, states] for one row or for ragged rows.
transitions: [states, states], indexed [from, to]. One more row and column hold the start and end.
row_splits: The row splits of ragged rows, or an empty list.
lengths: The number of leading steps that count in each row, or an empty list.
mask: Whether each step counts, or an empty list.
allowed_transitions: Whether each transition is legal, or an empty list.
allowed_tags: Whether each state is legal at each step, shaped like `scores`, or an empty list.
gradient: The gradient of the marginals, shaped like `scores`.
scores_gradient: Shaped like `scores`.
transitions_gradient: Shaped like `transitions`.
)doc");

REGISTER_OP("TfOpsCrfDecode")
    .Input("scores: T")
    .Input("transitions: T")
    .Input("row_splits: Tsplits")
    .Input("lengths: Tlengths")
    .Input("mask: Tmask")
    .Input("allowed_transitions: Tallowed")
    .Input("allowed_tags: Tallowed_tags")
    .Input("k: Tk")
    .Output("tags: int32")
    .Output("score: T")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("T: {float, double}")
    .Attr("Tlengths: list({int32, int64}) >= 0")
    .Attr("Tmask: list({bool}) >= 0")
    .Attr("Tallowed: list({bool}) >= 0")
    .Attr("Tallowed_tags: list({bool}) >= 0")
    .Attr("Tk: list({int32, int64}) >= 0")
    .SetShapeFn(CrfDecodeShape)
    .Doc(R"doc(
Finds the best paths through each row of a linear-chain CRF.

With `k`, both outputs gain an axis of that size, in which the best path comes first. Ragged rows
are not an axis of `tags`: flattened, it holds the k paths of one row, then those of the next.

scores: [batch, steps, states], or [steps, states] for one row or for ragged rows.
transitions: [states, states], indexed [from, to]. One more row and column hold the start and end.
row_splits: The row splits of ragged rows, or an empty list.
lengths: The number of leading steps that count in each row, or an empty list.
mask: Whether each step counts, or an empty list.
allowed_transitions: Whether each transition is legal, or an empty list.
allowed_tags: Whether each state is legal at each step, shaped like `scores`, or an empty list.
k: A scalar, the number of paths for each row, or an empty list for the best path alone.
tags: The states of each path, with -1 at steps that do not count and in paths that do not exist.
score: The score of each path, or -infinity if it does not exist.
)doc");

REGISTER_OP("TfOpsCrfSpanProbabilities")
    .Input("scores: T")
    .Input("transitions: T")
    .Input("row_splits: Tsplits")
    .Input("lengths: Tlengths")
    .Input("mask: Tmask")
    .Input("allowed_transitions: Tallowed")
    .Input("allowed_tags: Tallowed_tags")
    .Input("tags: Ttags")
    .Input("roles: int64")
    .Input("types: int64")
    .Output("probabilities: T")
    .Output("span_splits: int64")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("T: {float, double}")
    .Attr("Tlengths: list({int32, int64}) >= 0")
    .Attr("Tmask: list({bool}) >= 0")
    .Attr("Tallowed: list({bool}) >= 0")
    .Attr("Tallowed_tags: list({bool}) >= 0")
    .Attr("Ttags: {int32, int64}")
    .SetShapeFn(SpansShape</*kItemRank=*/1>)
    .Doc(R"doc(
Computes the probability, under a linear-chain CRF, of each span that TfOpsTagSpans finds in `tags`.

That is the share of the legal paths which have a span with the same start, end and type.

scores: [batch, steps, states], or [steps, states] for one row or for ragged rows.
transitions: [states, states], indexed [from, to]. One more row and column hold the start and end.
row_splits: The row splits of ragged rows, or an empty list.
lengths: The number of leading steps that count in each row, or an empty list.
mask: Whether each step counts, or an empty list.
allowed_transitions: Whether each transition is legal, or an empty list.
allowed_tags: Whether each state is legal at each step, shaped like `scores`, or an empty list.
tags: A state for each step. At a step that does not count it is negative or has no role. At the
  steps of a row that count, all are negative or none is.
roles: For each state, the bits of Role in cc/lib/sequence/spans.h. No two states of one type may
  take the same place in a span.
types: For each state, the type of its span.
probabilities: One for each span: 0 in a row without a legal path, and NaN in a row with a score of
  NaN or +infinity.
span_splits: The row splits of `probabilities`.
)doc");

REGISTER_OP("TfOpsTagSpans")
    .Input("tags: Ttags")
    .Input("row_splits: Tsplits")
    .Input("roles: int64")
    .Input("types: int64")
    .Output("starts: int64")
    .Output("ends: int64")
    .Output("span_types: int64")
    .Output("span_splits: int64")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("Ttags: {int32, int64}")
    .SetShapeFn(SpansShape</*kItemRank=*/0>)
    .Doc(R"doc(
Finds the complete spans in each row of tags.

tags: [rows..., steps], or the flat values of ragged rows. Negative tags are skipped.
row_splits: The row splits of ragged rows, or an empty list.
roles: For each tag, the bits of Role in cc/lib/sequence/spans.h.
types: For each tag, the type of its span.
starts: The first step of each span, within its row.
ends: The step after the last of each span.
span_types: The type of each span.
span_splits: The row splits of the other outputs.
)doc");

}  // namespace tf_ops
