#ifndef TF_OPS_OPS_TABLES_H_
#define TF_OPS_OPS_TABLES_H_

#include "cc/ops/shapes.h"

namespace tf_ops {

// The shape of the table that is input `i`, or that the handle there holds.
inline absl::Status TableShape(InferenceContext* c, int i, ShapeHandle* table) {
  *table = c->input(i);
  if (const auto* held = c->input_handle_shapes_and_types(i); held && !held->empty()) {
    *table = held->front().shape;
  } else if (c->Rank(*table) == 0) {
    *table = c->UnknownShape();  // The handle does not say what it holds.
  }
  return c->WithRank(*table, 2, table);
}

}  // namespace tf_ops

#endif  // TF_OPS_OPS_TABLES_H_
