// Shared by the op definitions. SavedModels store op names, inputs and attributes: add attributes
// with defaults, and change nothing.
//
// An optional input is a list of at most one tensor. A ragged argument is its flat values and the
// optional input "row_splits"; without that, rows run along a dense axis of the values. The
// attribute "values_name" serves error messages alone: see Rows::Where.
#ifndef TF_OPS_OPS_SHAPES_H_
#define TF_OPS_OPS_SHAPES_H_

#include <string_view>
#include <vector>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_ops {

using tensorflow::shape_inference::DimensionHandle;
using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::ShapeHandle;

inline std::vector<ShapeHandle> InputShapes(InferenceContext* c, std::string_view name) {
  std::vector<ShapeHandle> shapes;
  c->input(name, &shapes).IgnoreError();  // Fails only for a misspelt name.
  return shapes;
}

// Sets an output's shape, unless it has more elements than int64 can count: TensorFlow's graph
// optimizer aborts on such a shape. An output that joins the axes of several inputs needs this.
inline absl::Status SetCountableOutput(InferenceContext* c, int output, ShapeHandle shape) {
  int64_t count = 1;
  for (int i = 0; i < c->Rank(shape) && c->ValueKnown(c->Dim(shape, i)); ++i) {
    if (__builtin_mul_overflow(count, c->Value(c->Dim(shape, i)), &count)) {
      return absl::InvalidArgumentError("an output of shape " + c->DebugString(shape) +
                                        " has more elements than int64 can count");
    }
  }
  c->set_output(output, shape);
  return absl::OkStatus();
}

inline absl::Status RowsOfSplits(InferenceContext* c, ShapeHandle splits, DimensionHandle* rows) {
  TF_RETURN_IF_ERROR(c->WithRank(splits, 1, &splits));
  *rows = c->UnknownDim();
  // The kernel has the better message for empty splits.
  if (c->Value(c->Dim(splits, 0)) <= 0) return absl::OkStatus();
  return c->Subtract(c->Dim(splits, 0), 1, rows);
}

// The shape of an array with one element for each row of `values`. See ViewRows.
inline absl::Status OuterShape(InferenceContext* c, ShapeHandle values, int item_rank,
                               ShapeHandle* outer) {
  const std::vector<ShapeHandle> splits = InputShapes(c, "row_splits");
  if (splits.empty()) {
    TF_RETURN_IF_ERROR(c->WithRankAtLeast(values, item_rank + 1, &values));
    return c->Subshape(values, 0, -item_rank - 1, outer);
  }
  TF_RETURN_IF_ERROR(c->WithRank(values, item_rank + 1, &values));
  DimensionHandle rows;
  TF_RETURN_IF_ERROR(RowsOfSplits(c, splits[0], &rows));
  *outer = c->Vector(rows);
  return absl::OkStatus();
}

// Sets all outputs of an op with ragged results. The last is the row splits, with a row for each
// element of `outer`, and the others are flat values.
inline absl::Status SetRaggedOutputs(InferenceContext* c, ShapeHandle outer) {
  const int last = c->num_outputs() - 1;
  const ShapeHandle values = c->Vector(c->UnknownDim());
  for (int i = 0; i < last; ++i) c->set_output(i, values);
  DimensionHandle size = c->MakeDim(1);
  if (!c->RankKnown(outer)) size = c->UnknownDim();
  for (int i = 0; i < c->Rank(outer); ++i) {
    TF_RETURN_IF_ERROR(c->Multiply(size, c->Dim(outer, i), &size));
  }
  TF_RETURN_IF_ERROR(c->Add(size, 1, &size));
  c->set_output(last, c->Vector(size));
  return absl::OkStatus();
}

}  // namespace tf_ops

#endif  // TF_OPS_OPS_SHAPES_H_
