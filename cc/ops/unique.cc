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

absl::Status UniquePerRowShapes(InferenceContext* c) {
  ShapeHandle outer;
  TF_RETURN_IF_ERROR(OuterShape(c, c->input(0), /*item_rank=*/0, &outer));
  return SetRaggedOutputs(c, outer);
}

constexpr char kComparable[] =
    "T: {bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, half, bfloat16, float, "
    "double, string}";

}  // namespace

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
    .SetShapeFn(UniqueShape)
    .Doc(R"doc(
Finds the distinct elements or slices of a tensor, in order of first occurrence.

-0.0 equals 0.0, and a NaN equals nothing.

x: A tensor of any shape.
amounts: What each item adds to its count in place of 1, shaped like `inverse`, or an empty list.
y: The distinct items.
indices: The first position of each distinct item. It is empty without `with_indices`.
inverse: The place in `y` of each item. It is shaped like `x`, or a vector if `axis` is given.
counts: How often each distinct item occurs. It is empty without `with_counts`.
out_idx: The type of `indices`, `inverse` and `counts`.
axis: The axis whose slices are the items, or an empty list to compare single elements.
with_indices: Whether to fill `indices`.
with_counts: Whether to fill `counts`.
)doc");

REGISTER_OP("TfOpsUniquePerRow")
    .Input("x: T")
    .Input("row_splits: Tsplits")
    .Output("y: T")
    .Output("counts: int32")
    .Output("y_splits: out_splits_type")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr(kComparable)
    .Attr("out_splits_type: {int32, int64} = DT_INT64")
    .SetShapeFn(UniquePerRowShapes)
    .Doc(R"doc(
Finds the distinct values of each row, in order of first occurrence.

x: [rows..., length], or the flat values of ragged rows.
row_splits: The row splits of ragged rows, or an empty list.
y: The distinct values of all rows, flat.
counts: How often each of `y` occurs in its row.
y_splits: The row splits of `y` and `counts`.
out_splits_type: The type of `y_splits`.
)doc");

}  // namespace tf_ops
