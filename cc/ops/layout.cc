#include "cc/ops/shapes.h"

namespace tf_ops {

// Row splits over the last axis of a sparse tensor. Errors call that tensor `argument`.
REGISTER_OP("TfOpsSparseToRowSplits")
    .Input("indices: int64")
    .Input("dense_shape: int64")
    .Output("row_splits: int64")
    .Attr("argument: string = 'input'")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->Vector(c->UnknownDim()));
      return absl::OkStatus();
    });

// The indices and shape of the sparse matrix whose rows these are.
REGISTER_OP("TfOpsRowSplitsToSparse")
    .Input("row_splits: Tsplits")
    .Output("indices: int64")
    .Output("dense_shape: int64")
    .Attr("Tsplits: {int32, int64}")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->Matrix(c->UnknownDim(), 2));
      c->set_output(1, c->Vector(2));
      return absl::OkStatus();
    });

// Passes `then` on if `actual` equals `expected`. Otherwise it fails with `message` followed by the
// first difference.
REGISTER_OP("TfOpsMatchLayout")
    .Input("actual: Tactual")
    .Input("expected: Texpected")
    .Input("then: T")
    .Output("output: T")
    .Attr("Tactual: {int32, int64}")
    .Attr("Texpected: {int32, int64}")
    .Attr("T: type")
    .Attr("message: string")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->input(2));
      return absl::OkStatus();
    });

}  // namespace tf_ops
