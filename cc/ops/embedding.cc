#include "cc/ops/shapes.h"

namespace tf_ops {
namespace {

// [bags..., dim], where input 0 is the table or its handle and input 1 the ids.
absl::Status PooledShape(InferenceContext* c) {
  ShapeHandle table = c->input(0), outer, pooled;
  if (const auto* held = c->input_handle_shapes_and_types(0); held && !held->empty()) {
    table = held->front().shape;
  } else if (c->Rank(table) == 0) {
    table = c->UnknownShape();  // A handle that does not say what it holds.
  }
  TF_RETURN_IF_ERROR(c->WithRank(table, 2, &table));
  TF_RETURN_IF_ERROR(OuterShape(c, c->input(1), /*item_rank=*/0, &outer));
  TF_RETURN_IF_ERROR(c->Concatenate(outer, c->Vector(c->Dim(table, 1)), &pooled));
  c->set_output(0, pooled);
  return absl::OkStatus();
}

absl::Status ShapeOfIds(InferenceContext* c) {
  c->set_output(0, c->input(1));
  return absl::OkStatus();
}

}  // namespace

#define BAGS                                                            \
  Input("ids: Tids")                                                    \
      .TF_OPS_ROW_SPLITS.Attr("dtype: {half, bfloat16, float, double}") \
      .Attr("Tids: {int32, int64}")                                     \
      .Attr("padding_id: list(int) = []")                               \
      .Attr("values_name: string = ''")

#define WEIGHTS                                     \
  Input("weights: Tweights")                        \
      .Attr("Tweights: list({float, double}) >= 0") \
      .Attr("combiner: {'sum', 'mean', 'sqrtn', 'max'} = 'sum'")

// Each op that reads the table comes twice: for a tensor, and for a variable read in place.
#define REGISTER_TABLE_OP(name, definition)                         \
  REGISTER_OP("TfOps" name).Input("params: dtype").BAGS.definition; \
  REGISTER_OP("TfOpsResource" name).Input("params: resource").BAGS.definition

// The meaning of each op is in the headers of cc/lib/embedding.
REGISTER_TABLE_OP("EmbeddingBag", WEIGHTS.Output("pooled: dtype").SetShapeFn(PooledShape));

REGISTER_TABLE_OP("EmbeddingBagDots", Input("gradient: dtype")
                                          .Output("dots: out_type")
                                          .Attr("out_type: {float, double}")
                                          .SetShapeFn(ShapeOfIds));

REGISTER_TABLE_OP("EmbeddingBagWinners", Output("winners: int64").SetShapeFn(PooledShape));

// The table's gradient: the distinct ids, ascending, and a row for each.
REGISTER_OP("TfOpsEmbeddingBagGrad")
    .Input("gradient: dtype")
    .BAGS.WEIGHTS.Input("winners: Twinners")
    .Input("params_shape: Tshape")
    .Output("rows: int64")
    .Output("values: dtype")
    .Attr("Twinners: list({int64}) >= 0")
    .Attr("Tshape: {int32, int64}")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle gradient;
      TF_RETURN_IF_ERROR(c->WithRankAtLeast(c->input(0), 1, &gradient));
      const DimensionHandle rows = c->UnknownDim();
      c->set_output(0, c->Vector(rows));
      c->set_output(1, c->Matrix(rows, c->Dim(gradient, -1)));
      return absl::OkStatus();
    });

}  // namespace tf_ops
