#include "cc/ops/shapes.h"

namespace tf_ops {
namespace {

absl::Status RowSplitsShape(InferenceContext* c) {
  c->set_output(0, c->Vector(c->UnknownDim()));
  return absl::OkStatus();
}

absl::Status SparseMatrixShapes(InferenceContext* c) {
  c->set_output(0, c->Matrix(c->UnknownDim(), 2));
  c->set_output(1, c->Vector(2));
  return absl::OkStatus();
}

absl::Status ShapeOfThen(InferenceContext* c) {
  c->set_output(0, c->input(2));
  return absl::OkStatus();
}

}  // namespace

REGISTER_OP("TfOpsSparseToRowSplits")
    .Input("indices: int64")
    .Input("dense_shape: int64")
    .Output("row_splits: int64")
    .Attr("argument: string = 'input'")
    .SetShapeFn(RowSplitsShape)
    .Doc(R"doc(
Computes row splits over the last axis of a sparse tensor.

An index outside the shape is an error, and so are rows out of order. Within a row, any order is
accepted.

indices: [size, rank].
dense_shape: [rank].
row_splits: [rows + 1], where rows is the product of all axes but the last.
argument: What error messages call the sparse tensor.
)doc");

REGISTER_OP("TfOpsRowSplitsToSparse")
    .Input("row_splits: Tsplits")
    .Output("indices: int64")
    .Output("dense_shape: int64")
    .Attr("Tsplits: {int32, int64}")
    .SetShapeFn(SparseMatrixShapes)
    .Doc(R"doc(
Computes the indices and the shape of the sparse matrix that has the given rows.

row_splits: [rows + 1].
indices: [size, 2]. The row of each value, and its place in that row.
dense_shape: The number of rows, and the length of the longest.
)doc");

REGISTER_OP("TfOpsMatchLayout")
    .Input("actual: Tactual")
    .Input("expected: Texpected")
    .Input("then: T")
    .Output("output: T")
    .Attr("Tactual: {int32, int64}")
    .Attr("Texpected: {int32, int64}")
    .Attr("T: type")
    .Attr("message: string")
    .SetShapeFn(ShapeOfThen)
    .Doc(R"doc(
Passes a tensor on if two arrays of integers are equal, and fails otherwise.

actual: The row splits, indices or shape to check.
expected: What `actual` must equal.
then: Any tensor. Whatever reads `output` waits for the check.
output: The tensor `then`.
message: The start of the error message, which goes on to name the first difference.
)doc");

}  // namespace tf_ops
