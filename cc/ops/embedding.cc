#include <algorithm>

#include "cc/ops/shapes.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tf_ops {
namespace {

// The shape of the table that is input `i`, or that the handle there holds.
absl::Status TableShape(InferenceContext* c, int i, ShapeHandle* table) {
  *table = c->input(i);
  if (const auto* held = c->input_handle_shapes_and_types(i); held && !held->empty()) {
    *table = held->front().shape;
  } else if (c->Rank(*table) == 0) {
    *table = c->UnknownShape();  // A handle that does not say what it holds.
  }
  return c->WithRank(*table, 2, table);
}

// [bags..., dim], where input 0 is the table and input 1 the ids.
absl::Status PooledShape(InferenceContext* c) {
  ShapeHandle table, outer, pooled;
  TF_RETURN_IF_ERROR(TableShape(c, 0, &table));
  TF_RETURN_IF_ERROR(OuterShape(c, c->input(1), /*item_rank=*/0, &outer));
  TF_RETURN_IF_ERROR(c->Concatenate(outer, c->Vector(c->Dim(table, 1)), &pooled));
  return SetCountableOutput(c, 0, pooled);
}

absl::Status GroupedPooledShapes(InferenceContext* c) {
  std::vector<bool> is_ragged;
  std::vector<int64_t> dims;
  TF_RETURN_IF_ERROR(c->GetAttr("is_ragged", &is_ragged));
  TF_RETURN_IF_ERROR(c->GetAttr("dims", &dims));
  const auto ids = InputShapes(c, "ids"), splits = InputShapes(c, "row_splits");
  const size_t count = c->num_outputs();
  const size_t ragged = std::count(is_ragged.begin(), is_ragged.end(), true);
  if (InputShapes(c, "params").size() != count || ids.size() != count ||
      is_ragged.size() != count || dims.size() != count || splits.size() != ragged) {
    return tensorflow::shape_inference::UnknownShape(c);  // The kernel says which list is wrong.
  }
  auto next_splits = splits.begin();
  for (size_t i = 0; i < count; ++i) {
    ShapeHandle table, outer, pooled;
    TF_RETURN_IF_ERROR(TableShape(c, i, &table));
    if (is_ragged[i]) {
      DimensionHandle rows;
      TF_RETURN_IF_ERROR(RowsOfSplits(c, *next_splits++, &rows));
      outer = c->Vector(rows);
    } else {
      TF_RETURN_IF_ERROR(c->WithRankAtLeast(ids[i], 1, &outer));
      TF_RETURN_IF_ERROR(c->Subshape(outer, 0, -1, &outer));
    }
    const DimensionHandle dim = dims[i] > 0 ? c->MakeDim(dims[i]) : c->Dim(table, 1);
    TF_RETURN_IF_ERROR(c->Concatenate(outer, c->Vector(dim), &pooled));
    TF_RETURN_IF_ERROR(SetCountableOutput(c, i, pooled));
  }
  return absl::OkStatus();
}

// The first inputs are gradients of pooled rows. Each gives ids, and then a row for each id.
absl::Status SparseGradientShapes(InferenceContext* c) {
  const int count = InputShapes(c, "gradient").size();
  if (c->num_outputs() != 2 * count) {
    return absl::InvalidArgumentError("gradient and params_shape must be lists of one length");
  }
  for (int i = 0; i < count; ++i) {
    ShapeHandle gradient;
    TF_RETURN_IF_ERROR(c->WithRankAtLeast(c->input(i), 1, &gradient));
    const DimensionHandle rows = c->UnknownDim();
    c->set_output(i, c->Vector(rows));
    c->set_output(count + i, c->Matrix(rows, c->Dim(gradient, -1)));
  }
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
    .SetShapeFn(SparseGradientShapes);

// The attributes are lists with an element for each tensor of ids. Only those that are ragged have
// row splits, and only those that are weighted have weights. `names` serves error messages alone.
#define GROUPED_BAGS                                         \
  Input("ids: Tids")                                         \
      .TF_OPS_ROW_SPLITS.Input("weights: Tweights")          \
      .Attr("dtypes: list({half, bfloat16, float, double})") \
      .Attr("Tids: list({int32, int64})")                    \
      .Attr("Tweights: list({float, double}) >= 0")          \
      .Attr("is_ragged: list(bool)")                         \
      .Attr("is_weighted: list(bool)")                       \
      .Attr("is_padded: list(bool)")                         \
      .Attr("padding_ids: list(int)")                        \
      .Attr("combiners: list(string)")                       \
      .Attr("names: list(string)")                           \
      .Attr("values_names: list(string)")

// `bits` and `dims` describe the quantized tables, and are 0 for the others.
REGISTER_OP("TfOpsGroupedEmbeddingBag")
    .Input("params: Tparams")
    .GROUPED_BAGS.Output("pooled: dtypes")
    .Attr("Tparams: list({resource, half, bfloat16, float, double, uint8})")
    .Attr("bits: list(int)")
    .Attr("dims: list(int)")
    .SetIsStateful()  // TensorFlow sees that by itself only where a handle is not in a list.
    .SetShapeFn(GroupedPooledShapes);

REGISTER_OP("TfOpsGroupedEmbeddingBagGrad")
    .Input("gradient: dtypes")
    .GROUPED_BAGS.Input("winners: Twinners")
    .Input("params_shape: N * Tshape")
    .Output("rows: N * int64")
    .Output("values: dtypes")
    .Attr("Twinners: list({int64}) >= 0")
    .Attr("N: int")
    .Attr("Tshape: {int32, int64}")
    .SetShapeFn(SparseGradientShapes);

REGISTER_OP("TfOpsQuantizeTable")
    .Input("params: Tparams")
    .Output("packed: uint8")
    .Attr("Tparams: {resource, half, bfloat16, float, double}")
    .Attr("dtype: {half, bfloat16, float, double}")
    .Attr("bits: int = 8")
    .SetIsStateful()
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle table;
      TF_RETURN_IF_ERROR(TableShape(c, 0, &table));
      c->set_output(0, c->Matrix(c->Dim(table, 0), c->UnknownDim()));
      return absl::OkStatus();
    });

// A sparse gradient with each row once, ascending. Checks the ids.
REGISTER_OP("TfOpsSumRows")
    .Input("ids: Tids")
    .Input("gradient: T")
    .Input("num_rows: int64")
    .Output("rows: Tids")
    .Output("values: T")
    .Attr("Tids: {int32, int64}")
    .Attr("T: {float, double}")
    .Attr("ids_name: string = 'ids'")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle values;
      const DimensionHandle rows = c->UnknownDim();
      TF_RETURN_IF_ERROR(c->WithRankAtLeast(c->input(1), 1, &values));
      TF_RETURN_IF_ERROR(c->ReplaceDim(values, 0, rows, &values));
      c->set_output(0, c->Vector(rows));
      c->set_output(1, values);
      return absl::OkStatus();
    });

// Takes the results of TfOpsSumRows. The slots and settings of each rule are in update.h.
REGISTER_OP("TfOpsUpdateRows")
    .Input("params: resource")
    .Input("slots: num_slots * resource")
    .Input("ids: Tids")
    .Input("gradient: T")
    .Input("settings: double")
    .Input("learning_rate: Trate")
    .Input("weight_decay: double")
    .Input("steps_before: Tstep")
    .Attr("rule: {'sgd', 'momentum', 'nesterov', 'adagrad', 'rowwise', 'adam', 'amsgrad', 'ftrl'}")
    .Attr("seed: int = 0")
    .Attr("num_slots: int >= 0")
    .Attr("Tids: {int32, int64}")
    .Attr("T: {float, double}")
    .Attr("Trate: {float, double}")
    .Attr("Tstep: {int32, int64}")
    .SetShapeFn(tensorflow::shape_inference::NoOutputs);

}  // namespace tf_ops
