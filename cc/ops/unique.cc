#include "cc/ops/shapes.h"

namespace tf_ops {
namespace {

absl::Status UniqueShape(InferenceContext* c) {
  std::vector<int64_t> axis;
  TF_RETURN_IF_ERROR(c->GetAttr("axis", &axis));
  const ShapeHandle x = c->input(0);
  ShapeHandle y = c->Vector(c->UnknownDim()), inverse = x;
  if (!axis.empty()) {
    y = c->UnknownShape();
    inverse = c->Vector(c->UnknownDim());
    // The kernel reports an axis out of range.
    if (c->RankKnown(x) && axis[0] >= -c->Rank(x) && axis[0] < c->Rank(x)) {
      TF_RETURN_IF_ERROR(c->ReplaceDim(x, axis[0], c->UnknownDim(), &y));
      inverse = c->Vector(c->Dim(x, axis[0]));
    }
  }
  c->set_output(0, y);
  c->set_output(1, c->Vector(c->UnknownDim()));
  c->set_output(2, inverse);
  c->set_output(3, c->Vector(c->UnknownDim()));
  return absl::OkStatus();
}

constexpr char kComparable[] =
    "T: {bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, half, bfloat16, float, "
    "double, string}";

}  // namespace

// "indices" and "counts" are empty unless asked for. "axis" holds at most one axis.
REGISTER_OP("TfOpsUnique")
    .Input("x: T")
    .Input("amounts: Tamounts")
    .Output("y: T")
    .Output("indices: out_idx")
    .Output("inverse: out_idx")
    .Output("counts: out_idx")
    .Attr(kComparable)
    .Attr("Tamounts: list({int32, int64}) >= 0")
    .Attr("out_idx: {int32, int64} = DT_INT32")
    .Attr("axis: list(int) = []")
    .Attr("with_indices: bool = false")
    .Attr("with_counts: bool = false")
    .SetShapeFn(UniqueShape);

REGISTER_OP("TfOpsUniquePerRow")
    .Input("x: T")
    .TF_OPS_ROW_SPLITS.Output("y: T")
    .Output("counts: int32")
    .Output("y_splits: out_splits_type")
    .Attr(kComparable)
    .Attr("out_splits_type: {int32, int64} = DT_INT64")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle outer;
      TF_RETURN_IF_ERROR(OuterShape(c, c->input(0), /*item_rank=*/0, &outer));
      return SetRaggedOutputs(c, outer);
    });

}  // namespace tf_ops
