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

REGISTER_OP("TfOpsCross")
    .Input("values: Tvalues")
    .Input("row_splits: Tsplits")
    .Input("separator: string")
    .Output("crosses: string")
    .Output("cross_splits: out_splits_type")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("Tvalues: list({int32, int64, string}) >= 1")
    .Attr("is_ragged: list(bool)")
    .Attr("dense_last: bool = false")
    .Attr("out_splits_type: {int32, int64} = DT_INT64")
    .SetShapeFn(CrossShape)
    .Doc(R"doc(
Crosses the columns of each row into strings.

A cross picks one value from every column, and the last column varies fastest. Integers are written
in decimal.

values: One tensor for each column. A dense column is [rows] or [rows, n], and a ragged one is its
  flat values.
row_splits: One vector for each ragged column.
separator: A scalar, written between the values of a cross.
crosses: The crosses of all rows, flat.
cross_splits: [rows + 1]. The row splits of `crosses`.
is_ragged: For each column, whether it is ragged.
dense_last: Whether to cross the dense columns after the ragged ones, as tf.sparse does.
out_splits_type: The type of `cross_splits`.
)doc");

REGISTER_OP("TfOpsCrossHashed")
    .Input("values: Tvalues")
    .Input("row_splits: Tsplits")
    .Output("crosses: int64")
    .Output("cross_splits: out_splits_type")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("Tvalues: list({int32, int64, string}) >= 1")
    .Attr("is_ragged: list(bool)")
    .Attr("dense_last: bool = false")
    .Attr("out_splits_type: {int32, int64} = DT_INT64")
    .Attr("num_buckets: int >= 0")
    .Attr("hash_key: int")
    .SetShapeFn(CrossShape)
    .Doc(R"doc(
Crosses the columns of each row into hashed ids.

The ids are those of tf.ragged.cross_hashed. A cross picks one value from every column, and the last
column varies fastest.

values: One tensor for each column. A dense column is [rows] or [rows, n], and a ragged one is its
  flat values.
row_splits: One vector for each ragged column.
crosses: The ids of all rows, flat.
cross_splits: [rows + 1]. The row splits of `crosses`.
is_ragged: For each column, whether it is ragged.
dense_last: Whether to cross the dense columns after the ragged ones, as tf.sparse does.
out_splits_type: The type of `cross_splits`.
num_buckets: The ids are below this number. Zero means 2^63 - 1.
hash_key: The value from which each hash starts, as 64 bits.
)doc");

}  // namespace tf_ops
