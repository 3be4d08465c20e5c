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

absl::Status SpansShape(InferenceContext* c) {
  ShapeHandle outer;
  TF_RETURN_IF_ERROR(OuterShape(c, c->input(0), /*item_rank=*/0, &outer));
  return SetRaggedOutputs(c, outer);
}

}  // namespace

// What limits the paths through a batch of scores.
#define TF_OPS_PATH_LIMITS                         \
  TF_OPS_ROW_SPLITS.Input("lengths: Tlengths")     \
      .Input("mask: Tmask")                        \
      .Input("allowed_transitions: Tallowed")      \
      .Attr("T: {float, double}")                  \
      .Attr("Tlengths: list({int32, int64}) >= 0") \
      .Attr("Tmask: list({bool}) >= 0")            \
      .Attr("Tallowed: list({bool}) >= 0")

// "tag_splits" are the row splits of the steps that count. If "packed", "tags" holds just those;
// otherwise it has the shape of the steps, with -1 at the others. Errors call the lengths
// "lengths_name".
REGISTER_OP("TfOpsConstrainedDecode")
    .Input("scores: T")
    .TF_OPS_PATH_LIMITS.Input("transition_weights: num_weights * T")
    .Output("tags: int32")
    .Output("tag_splits: int64")
    .Attr("num_weights: int >= 0")
    .Attr("method: {'viterbi', 'greedy'} = 'viterbi'")
    .Attr("use_log_space: bool = true")
    .Attr("start_and_end: {'yes', 'no', 'by_shape'} = 'by_shape'")
    .Attr("lengths_name: string = 'lengths'")
    .Attr("packed: bool = true")
    .SetShapeFn(DecodeShape);

#define TF_OPS_REGISTER_CRF_OP(name)                           \
  REGISTER_OP(name)                                            \
      .Input("scores: T")                                      \
      .Input("transitions: T")                                 \
      .TF_OPS_PATH_LIMITS.Input("allowed_tags: Tallowed_tags") \
      .Attr("Tallowed_tags: list({bool}) >= 0")

// See Target in cc/lib/sequence/crf.h.
#define TF_OPS_TARGET \
  Input("tags: Ttags").Attr("Ttags: list({int32, int64}) >= 0").Attr("normalize: bool")

#define TF_OPS_CRF_GRADIENTS \
  Input("gradient: T").Output("scores_gradient: T").Output("transitions_gradient: T")

TF_OPS_REGISTER_CRF_OP("TfOpsCrfScore").TF_OPS_TARGET.Output("score: T").SetShapeFn(CrfScoreShape);

TF_OPS_REGISTER_CRF_OP("TfOpsCrfScoreGrad")
    .TF_OPS_TARGET.TF_OPS_CRF_GRADIENTS.SetShapeFn(LikeInputs);

TF_OPS_REGISTER_CRF_OP("TfOpsCrfMarginals").Output("marginals: T").SetShapeFn(LikeInputs);

TF_OPS_REGISTER_CRF_OP("TfOpsCrfMarginalsGrad").TF_OPS_CRF_GRADIENTS.SetShapeFn(LikeInputs);

// Without "k", the best path. With it, both outputs have an axis of that size. Ragged rows are no
// axis of "tags": flattened, it holds the k paths of one row after those of another.
TF_OPS_REGISTER_CRF_OP("TfOpsCrfDecode")
    .Input("k: Tk")
    .Output("tags: int32")
    .Output("score: T")
    .Attr("Tk: list({int32, int64}) >= 0")
    .SetShapeFn(CrfDecodeShape);

// "roles" and "types" have an entry for each tag: see cc/lib/sequence/spans.h.
REGISTER_OP("TfOpsTagSpans")
    .Input("tags: Ttags")
    .TF_OPS_ROW_SPLITS.Input("roles: int64")
    .Input("types: int64")
    .Output("starts: int64")
    .Output("ends: int64")
    .Output("span_types: int64")
    .Output("span_splits: int64")
    .Attr("Ttags: {int32, int64}")
    .SetShapeFn(SpansShape);

}  // namespace tf_ops
