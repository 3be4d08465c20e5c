// The ops that read tables, and their gradients. Each op on a single table is defined twice: for a
// tensor, and for a variable, which is read in place and so is never copied.
#include <algorithm>

#include "cc/ops/shapes.h"
#include "cc/ops/tables.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tf_ops {
namespace {

// The output is [bags..., dim], where input 0 is the table and input 1 the ids.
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
  std::vector<tensorflow::DataType> dtypes;
  TF_RETURN_IF_ERROR(c->GetAttr("dtypes", &dtypes));
  const size_t count = dtypes.size();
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

absl::Status KeyedPooledShapes(InferenceContext* c) {
  TF_RETURN_IF_ERROR(GroupedPooledShapes(c));
  return c->set_output("rows", InputShapes(c, "ids"));
}

// The output is [bags, sum of widths]. The kernel compares the lookups' numbers of bags.
absl::Status ConcatenatedShape(InferenceContext* c) {
  std::vector<bool> is_ragged;
  std::vector<int64_t> widths;
  TF_RETURN_IF_ERROR(c->GetAttr("is_ragged", &is_ragged));
  TF_RETURN_IF_ERROR(c->GetAttr("widths", &widths));
  int64_t total = 0;
  for (const int64_t width : widths) {
    if (width < 0 || __builtin_add_overflow(total, width, &total)) {
      return absl::InvalidArgumentError("widths must not be negative, nor add up past int64");
    }
  }
  DimensionHandle bags = c->UnknownDim();
  for (const ShapeHandle splits : InputShapes(c, "row_splits")) {
    if (!c->ValueKnown(bags)) TF_RETURN_IF_ERROR(RowsOfSplits(c, splits, &bags));
  }
  const std::vector<ShapeHandle> ids = InputShapes(c, "ids");
  for (size_t i = 0; i < std::min(ids.size(), is_ragged.size()) && !c->ValueKnown(bags); ++i) {
    if (!is_ragged[i] && c->Rank(ids[i]) == 2) bags = c->Dim(ids[i], 0);
  }
  return SetCountableOutput(c, 0, c->Matrix(bags, total));
}

// For each gradient of pooled rows, there is a vector of ids and a matrix with a row for each id.
// All the vectors come before the matrices.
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

REGISTER_OP("TfOpsEmbeddingBag")
    .Input("params: dtype")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Input("weights: Tweights")
    .Output("pooled: dtype")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("dtype: {half, bfloat16, float, double}")
    .Attr("Tids: {int32, int64}")
    .Attr("padding_id: list(int) = []")
    .Attr("values_name: string = ''")
    .Attr("Tweights: list({float, double}) >= 0")
    .Attr("combiner: {'sum', 'mean', 'sqrtn', 'max'} = 'sum'")
    .SetShapeFn(PooledShape)
    .Doc(R"doc(
Pools the rows of a table that each bag of ids names.

An id that is neither padding nor a row of the table is an error.

params: The table, [rows, dim].
ids: [bags..., length], or the flat values of ragged bags.
row_splits: The row splits of ragged bags, or an empty list.
weights: One weight for each id, or an empty list. They are double for a table of double, else
  float.
pooled: [bags..., dim]. An empty bag gives zeros.
dtype: The type of the table.
padding_id: An id that is skipped, or an empty list.
values_name: The attribute in which a user finds the flat values, such as "values". Only error
  messages use it.
combiner: How the rows of a bag are pooled. "max" takes no weights.
)doc");

REGISTER_OP("TfOpsResourceEmbeddingBag")
    .Input("params: resource")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Input("weights: Tweights")
    .Output("pooled: dtype")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("dtype: {half, bfloat16, float, double}")
    .Attr("Tids: {int32, int64}")
    .Attr("padding_id: list(int) = []")
    .Attr("values_name: string = ''")
    .Attr("Tweights: list({float, double}) >= 0")
    .Attr("combiner: {'sum', 'mean', 'sqrtn', 'max'} = 'sum'")
    .SetShapeFn(PooledShape)
    .Doc(R"doc(
Computes TfOpsEmbeddingBag from a variable, without copying it.

params: The handle of the table, [rows, dim].
ids: [bags..., length], or the flat values of ragged bags.
row_splits: The row splits of ragged bags, or an empty list.
weights: One weight for each id, or an empty list. They are double for a table of double, else
  float.
pooled: [bags..., dim]. An empty bag gives zeros.
dtype: The type of the table.
padding_id: An id that is skipped, or an empty list.
values_name: The attribute in which a user finds the flat values, such as "values". Only error
  messages use it.
combiner: How the rows of a bag are pooled. "max" takes no weights.
)doc");

REGISTER_OP("TfOpsEmbeddingBagDots")
    .Input("params: dtype")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Input("gradient: dtype")
    .Output("dots: out_type")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("dtype: {half, bfloat16, float, double}")
    .Attr("Tids: {int32, int64}")
    .Attr("padding_id: list(int) = []")
    .Attr("values_name: string = ''")
    .Attr("out_type: {float, double}")
    .SetShapeFn(ShapeOfIds)
    .Doc(R"doc(
Computes the gradient of a weighted sum of rows for its weights.

    dots[i] = dot(params[ids[i]], gradient[bag of i])

params: The table, [rows, dim].
ids: [bags..., length], or the flat values of ragged bags.
row_splits: The row splits of ragged bags, or an empty list.
gradient: The gradient of the pooled rows, [bags..., dim].
dots: Shaped like `ids`, with zeros for padding.
dtype: The type of the table.
padding_id: An id that is skipped, or an empty list.
values_name: The attribute in which a user finds the flat values, such as "values". Only error
  messages use it.
out_type: double for a table of double, else float.
)doc");

REGISTER_OP("TfOpsResourceEmbeddingBagDots")
    .Input("params: resource")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Input("gradient: dtype")
    .Output("dots: out_type")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("dtype: {half, bfloat16, float, double}")
    .Attr("Tids: {int32, int64}")
    .Attr("padding_id: list(int) = []")
    .Attr("values_name: string = ''")
    .Attr("out_type: {float, double}")
    .SetShapeFn(ShapeOfIds)
    .Doc(R"doc(
Computes TfOpsEmbeddingBagDots from a variable, without copying it.

params: The handle of the table, [rows, dim].
ids: [bags..., length], or the flat values of ragged bags.
row_splits: The row splits of ragged bags, or an empty list.
gradient: The gradient of the pooled rows, [bags..., dim].
dots: Shaped like `ids`, with zeros for padding.
dtype: The type of the table.
padding_id: An id that is skipped, or an empty list.
values_name: The attribute in which a user finds the flat values, such as "values". Only error
  messages use it.
out_type: double for a table of double, else float.
)doc");

REGISTER_OP("TfOpsEmbeddingBagWinners")
    .Input("params: dtype")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Output("winners: int64")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("dtype: {half, bfloat16, float, double}")
    .Attr("Tids: {int32, int64}")
    .Attr("padding_id: list(int) = []")
    .Attr("values_name: string = ''")
    .SetShapeFn(PooledShape)
    .Doc(R"doc(
Finds the id that holds the maximum of each column of each bag.

The gradient of the combiner "max" goes to these ids. The first of equal values wins, and NaN is the
greatest.

params: The table, [rows, dim].
ids: [bags..., length], or the flat values of ragged bags.
row_splits: The row splits of ragged bags, or an empty list.
winners: [bags..., dim]. Positions in the flat `ids`, or -1 for an empty bag.
dtype: The type of the table.
padding_id: An id that is skipped, or an empty list.
values_name: The attribute in which a user finds the flat values, such as "values". Only error
  messages use it.
)doc");

REGISTER_OP("TfOpsResourceEmbeddingBagWinners")
    .Input("params: resource")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Output("winners: int64")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("dtype: {half, bfloat16, float, double}")
    .Attr("Tids: {int32, int64}")
    .Attr("padding_id: list(int) = []")
    .Attr("values_name: string = ''")
    .SetShapeFn(PooledShape)
    .Doc(R"doc(
Computes TfOpsEmbeddingBagWinners from a variable, without copying it.

params: The handle of the table, [rows, dim].
ids: [bags..., length], or the flat values of ragged bags.
row_splits: The row splits of ragged bags, or an empty list.
winners: [bags..., dim]. Positions in the flat `ids`, or -1 for an empty bag.
dtype: The type of the table.
padding_id: An id that is skipped, or an empty list.
values_name: The attribute in which a user finds the flat values, such as "values". Only error
  messages use it.
)doc");

REGISTER_OP("TfOpsEmbeddingBagGrad")
    .Input("gradient: dtype")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Input("weights: Tweights")
    .Input("winners: Twinners")
    .Input("params_shape: Tshape")
    .Output("rows: int64")
    .Output("values: dtype")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("dtype: {half, bfloat16, float, double}")
    .Attr("Tids: {int32, int64}")
    .Attr("padding_id: list(int) = []")
    .Attr("values_name: string = ''")
    .Attr("Tweights: list({float, double}) >= 0")
    .Attr("combiner: {'sum', 'mean', 'sqrtn', 'max'} = 'sum'")
    .Attr("Twinners: list({int64}) >= 0")
    .Attr("Tshape: {int32, int64}")
    .SetShapeFn(SparseGradientShapes)
    .Doc(R"doc(
Computes the gradient of TfOpsEmbeddingBag for the rows of the table that it read.

gradient: The gradient of the pooled rows, [bags..., dim].
ids: [bags..., length], or the flat values of ragged bags.
row_splits: The row splits of ragged bags, or an empty list.
weights: One weight for each id, or an empty list. They are double for a table of double, else
  float.
winners: The result of TfOpsEmbeddingBagWinners for the combiner "max", else an empty list.
params_shape: The shape of the table.
rows: The distinct ids, ascending, without padding.
values: [size of `rows`, dim]. The gradient of each of those rows.
dtype: The type of the table.
padding_id: An id that is skipped, or an empty list.
values_name: The attribute in which a user finds the flat values, such as "values". Only error
  messages use it.
combiner: How the rows of a bag are pooled. "max" takes no weights.
)doc");

REGISTER_OP("TfOpsGroupedEmbeddingBag")
    .Input("params: Tparams")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Input("weights: Tweights")
    .Output("pooled: dtypes")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("dtypes: list({half, bfloat16, float, double})")
    .Attr("Tids: list({int32, int64})")
    .Attr("Tweights: list({float, double}) >= 0")
    .Attr("is_ragged: list(bool)")
    .Attr("is_weighted: list(bool)")
    .Attr("is_padded: list(bool)")
    .Attr("padding_ids: list(int)")
    .Attr("combiners: list(string)")
    .Attr("names: list(string)")
    .Attr("values_names: list(string)")
    .Attr("Tparams: list({resource, half, bfloat16, float, double, uint8})")
    .Attr("bits: list(int)")
    .Attr("dims: list(int)")
    .SetIsStateful()  // TensorFlow infers this only for an input that is always one handle.
    .SetShapeFn(GroupedPooledShapes)
    .Doc(R"doc(
Computes TfOpsEmbeddingBag for several lookups, which share the threads.

params: For each lookup, its table or the handle of its table. A quantized table is uint8.
ids: For each lookup, [bags..., length], or the flat values of ragged bags.
row_splits: One vector for each ragged lookup.
weights: One tensor for each weighted lookup, shaped like its ids.
pooled: For each lookup, [bags..., dim].
dtypes: For each lookup, the type of its pooled rows.
is_ragged: For each lookup, whether it has row splits.
is_weighted: For each lookup, whether it has weights.
is_padded: For each lookup, whether it skips its padding id.
padding_ids: For each lookup, its padding id.
combiners: For each lookup, "sum", "mean", "sqrtn" or "max".
names: For each lookup, what error messages call its ids.
values_names: For each lookup, the `values_name` of TfOpsEmbeddingBag.
bits: For each lookup, 8 or 4 if its table is quantized, else 0.
dims: For each lookup, the width of the pooled rows if its table is quantized, else 0.
)doc");

REGISTER_OP("TfOpsGroupedKeyedBag")
    .Input("params: Tparams")
    .Input("ids: N * int64")
    .Input("row_splits: Tsplits")
    .Input("weights: Tweights")
    .Input("table_keys: N * resource")
    .Input("keys: N * int64")
    .Output("pooled: dtypes")
    .Output("rows: N * int64")
    .Attr("N: int >= 1")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("dtypes: list({half, bfloat16, float, double})")
    .Attr("Tweights: list({float, double}) >= 0")
    .Attr("is_ragged: list(bool)")
    .Attr("is_weighted: list(bool)")
    .Attr("is_padded: list(bool)")
    .Attr("padding_ids: list(int)")
    .Attr("combiners: list(string)")
    .Attr("names: list(string)")
    .Attr("values_names: list(string)")
    .Attr("Tparams: list({resource, half, bfloat16, float, double, uint8})")
    .Attr("bits: list(int)")
    .Attr("dims: list(int)")
    .SetIsStateful()
    .SetShapeFn(KeyedPooledShapes)
    .Doc(R"doc(
Computes TfOpsGroupedEmbeddingBag on rows that were found for keys, with -1 for padding.

A row that has gone to another key since it was found is padding too.

table_keys: For each lookup, the handle of its table's keys.
keys: For each lookup, the key for which each id was found.
rows: For each lookup, the ids that were pooled.
)doc");

REGISTER_OP("TfOpsGroupedEmbeddingBagConcat")
    .Input("params: Tparams")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Input("weights: Tweights")
    .Output("pooled: dtype")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("dtypes: list({half, bfloat16, float, double})")
    .Attr("Tids: list({int32, int64})")
    .Attr("Tweights: list({float, double}) >= 0")
    .Attr("is_ragged: list(bool)")
    .Attr("is_weighted: list(bool)")
    .Attr("is_padded: list(bool)")
    .Attr("padding_ids: list(int)")
    .Attr("combiners: list(string)")
    .Attr("names: list(string)")
    .Attr("values_names: list(string)")
    .Attr("Tparams: list({resource, half, bfloat16, float, double, uint8})")
    .Attr("bits: list(int)")
    .Attr("dims: list(int)")
    .Attr("dtype: {half, bfloat16, float, double}")
    .Attr("widths: list(int)")
    .SetIsStateful()  // TensorFlow infers this only for an input that is always one handle.
    .SetShapeFn(ConcatenatedShape)
    .Doc(R"doc(
Computes TfOpsGroupedEmbeddingBag, and writes the results side by side in one matrix.

All lookups must have the same number of bags.

params: For each lookup, its table or the handle of its table. A quantized table is uint8.
ids: For each lookup, [bags, length], or the flat values of ragged bags.
row_splits: One vector for each ragged lookup.
weights: One tensor for each weighted lookup, shaped like its ids.
pooled: [bags, sum of widths].
dtypes: For each lookup, the type of its pooled rows, which must be `dtype`.
is_ragged: For each lookup, whether it has row splits.
is_weighted: For each lookup, whether it has weights.
is_padded: For each lookup, whether it skips its padding id.
padding_ids: For each lookup, its padding id.
combiners: For each lookup, "sum", "mean", "sqrtn" or "max".
names: For each lookup, what error messages call its ids.
values_names: For each lookup, the `values_name` of TfOpsEmbeddingBag.
bits: For each lookup, 8 or 4 if its table is quantized, else 0.
dims: For each lookup, the width of the pooled rows if its table is quantized, else 0.
dtype: The type of the result.
widths: For each lookup, the width of its pooled rows.
)doc");

REGISTER_OP("TfOpsGroupedEmbeddingBagGrad")
    .Input("gradient: dtypes")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Input("weights: Tweights")
    .Input("winners: Twinners")
    .Input("params_shape: N * Tshape")
    .Output("rows: N * int64")
    .Output("values: dtypes")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("dtypes: list({half, bfloat16, float, double})")
    .Attr("Tids: list({int32, int64})")
    .Attr("Tweights: list({float, double}) >= 0")
    .Attr("is_ragged: list(bool)")
    .Attr("is_weighted: list(bool)")
    .Attr("is_padded: list(bool)")
    .Attr("padding_ids: list(int)")
    .Attr("combiners: list(string)")
    .Attr("names: list(string)")
    .Attr("values_names: list(string)")
    .Attr("Twinners: list({int64}) >= 0")
    .Attr("N: int")
    .Attr("Tshape: {int32, int64}")
    .SetShapeFn(SparseGradientShapes)
    .Doc(R"doc(
Computes TfOpsEmbeddingBagGrad for several lookups, which share the threads.

gradient: For each lookup, the gradient of its pooled rows.
ids: For each lookup, [bags..., length], or the flat values of ragged bags.
row_splits: One vector for each ragged lookup.
weights: One tensor for each weighted lookup, shaped like its ids.
winners: The result of TfOpsEmbeddingBagWinners for each lookup with the combiner "max".
params_shape: For each lookup, the shape of its table.
rows: For each lookup, its distinct ids, ascending, without padding.
values: For each lookup, the gradient of each of those rows.
dtypes: For each lookup, the type of its pooled rows.
is_ragged: For each lookup, whether it has row splits.
is_weighted: For each lookup, whether it has weights.
is_padded: For each lookup, whether it skips its padding id.
padding_ids: For each lookup, its padding id.
combiners: For each lookup, "sum", "mean", "sqrtn" or "max".
names: For each lookup, what error messages call its ids.
values_names: For each lookup, the `values_name` of TfOpsEmbeddingBag.
)doc");

}  // namespace tf_ops
