#include "cc/ops/shapes.h"

namespace tf_ops {
namespace {

absl::Status CrossShape(InferenceContext* c) {
  std::vector<bool> is_ragged;
  TF_RETURN_IF_ERROR(c->GetAttr("is_ragged", &is_ragged));
  DimensionHandle rows = c->UnknownDim(), column_rows;
  for (ShapeHandle splits : InputShapes(c, "row_splits")) {
    TF_RETURN_IF_ERROR(RowsOfSplits(c, splits, &column_rows));
    TF_RETURN_IF_ERROR(c->Merge(rows, column_rows, &rows));
  }
  std::vector<ShapeHandle> values = InputShapes(c, "values");
  for (size_t i = 0; i < values.size() && i < is_ragged.size(); ++i) {
    if (is_ragged[i]) continue;
    TF_RETURN_IF_ERROR(c->WithRankAtLeast(values[i], 1, &values[i]));
    TF_RETURN_IF_ERROR(c->Merge(rows, c->Dim(values[i], 0), &rows));
  }
  return SetRaggedOutputs(c, c->Vector(rows));
}

}  // namespace

// "row_splits" has an entry for each column that "is_ragged" marks. The others are [B] or [B, n].
// With "dense_last", those are crossed after the ragged ones, as tf.sparse does it.
#define COLUMNS                                                             \
  Input("values: Tvalues")                                                  \
      .TF_OPS_ROW_SPLITS.Attr("Tvalues: list({int32, int64, string}) >= 1") \
      .Attr("is_ragged: list(bool)")                                        \
      .Attr("dense_last: bool = false")                                     \
      .Attr("out_splits_type: {int32, int64} = DT_INT64")

REGISTER_OP("TfOpsCross")
    .COLUMNS.Input("separator: string")
    .Output("crosses: string")
    .Output("cross_splits: out_splits_type")
    .SetShapeFn(CrossShape);

REGISTER_OP("TfOpsCrossHashed")
    .COLUMNS.Output("crosses: int64")
    .Output("cross_splits: out_splits_type")
    .Attr("num_buckets: int >= 0")
    .Attr("hash_key: int")
    .SetShapeFn(CrossShape);

}  // namespace tf_ops
