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

}  // namespace

// "tag_splits" are the row splits of the steps that count. If "packed", "tags" holds just those;
// otherwise it has the shape of the steps, with -1 at the others. Errors call the lengths
// "lengths_name".
REGISTER_OP("TfOpsConstrainedDecode")
    .Input("scores: T")
    .TF_OPS_ROW_SPLITS.Input("lengths: Tlengths")
    .Input("mask: Tmask")
    .Input("allowed_transitions: Tallowed")
    .Input("transition_weights: num_weights * T")
    .Output("tags: int32")
    .Output("tag_splits: int64")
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
    .SetShapeFn(DecodeShape);

}  // namespace tf_ops
