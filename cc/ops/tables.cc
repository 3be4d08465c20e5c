// The ops that write tables: training and quantizing.
#include "cc/ops/tables.h"

#include "cc/ops/shapes.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tf_ops {
namespace {

absl::Status PackedShape(InferenceContext* c) {
  ShapeHandle table;
  TF_RETURN_IF_ERROR(TableShape(c, 0, &table));
  c->set_output(0, c->Matrix(c->Dim(table, 0), c->UnknownDim()));
  return absl::OkStatus();
}

absl::Status SummedRowsShapes(InferenceContext* c) {
  ShapeHandle values;
  const DimensionHandle rows = c->UnknownDim();
  TF_RETURN_IF_ERROR(c->WithRankAtLeast(c->input(1), 1, &values));
  TF_RETURN_IF_ERROR(c->ReplaceDim(values, 0, rows, &values));
  c->set_output(0, c->Vector(rows));
  c->set_output(1, values);
  return absl::OkStatus();
}

}  // namespace

REGISTER_OP("TfOpsQuantizeTable")
    .Input("params: Tparams")
    .Output("packed: uint8")
    .Attr("Tparams: {resource, half, bfloat16, float, double}")
    .Attr("dtype: {half, bfloat16, float, double}")
    .Attr("bits: int = 8")
    .SetIsStateful()  // TensorFlow infers this only for an input that is always one handle.
    .SetShapeFn(PackedShape)
    .Doc(R"doc(
Packs each row of a table into codes, a scale and an offset.

cc/lib/embedding/quantize.h has the format. A row that float32 cannot hold is an error.

params: The table, [rows, dim], or its handle.
packed: [rows, bytes of a packed row].
dtype: The type of the table.
bits: The width of a code, 8 or 4.
)doc");

REGISTER_OP("TfOpsSumRows")
    .Input("ids: Tids")
    .Input("gradient: T")
    .Input("num_rows: int64")
    .Output("rows: Tids")
    .Output("values: T")
    .Attr("Tids: {int32, int64}")
    .Attr("T: {float, double}")
    .Attr("ids_name: string = 'ids'")
    .SetShapeFn(SummedRowsShapes)
    .Doc(R"doc(
Sums the rows of a sparse gradient that have the same id.

ids: A vector. An id outside [0, num_rows) is an error.
gradient: One row for each id.
num_rows: A scalar, the number of rows of the table.
rows: The distinct ids, ascending.
values: The sum for each of `rows`.
ids_name: What error messages call the ids.
)doc");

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
    .SetShapeFn(tensorflow::shape_inference::NoOutputs)
    .Doc(R"doc(
Applies one step of an optimizer to some rows of a variable, in place.

cc/lib/embedding/update.h lists the formula, the slots and the settings of each rule.

params: The handle of the variable.
slots: The handles of the rule's slots, which have the type of `gradient`.
ids: Distinct and ascending, as TfOpsSumRows returns them.
gradient: One row for each id. It is double for a variable of double, else float.
settings: A vector of the rule's constants.
learning_rate: A scalar.
weight_decay: A scalar. Each updated row first shrinks by this times the learning rate.
steps_before: A scalar, the number of steps that the optimizer has already taken.
rule: The optimizer's formula.
seed: Seeds the random rounding of half and bfloat16 variables.
)doc");

REGISTER_OP("TfOpsUpdateTables")
    .Input("params: num_tables * resource")
    .Input("slots: num_slots * resource")
    .Input("gradient: dtypes")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Input("weights: Tweights")
    .Input("settings: double")
    .Input("learning_rate: Trate")
    .Input("weight_decays: double")
    .Input("steps_before: Tstep")
    .Attr("rule: {'sgd', 'momentum', 'nesterov', 'adagrad', 'rowwise', 'adam', 'amsgrad', 'ftrl'}")
    .Attr("seeds: list(int)")
    .Attr("tables: list(int)")
    .Attr("columns: list(int)")
    .Attr("is_ragged: list(bool)")
    .Attr("is_weighted: list(bool)")
    .Attr("is_padded: list(bool)")
    .Attr("padding_ids: list(int)")
    .Attr("combiners: list(string)")
    .Attr("names: list(string)")
    .Attr("values_names: list(string)")
    .Attr("num_tables: int >= 1")
    .Attr("num_slots: int >= 0")
    .Attr("dtypes: list({half, bfloat16, float, double})")
    .Attr("Tids: list({int32, int64})")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("Tweights: list({float, double}) >= 0")
    .Attr("Trate: {float, double}")
    .Attr("Tstep: {int32, int64}")
    .SetShapeFn(tensorflow::shape_inference::NoOutputs)
    .Doc(R"doc(
Takes the gradients of lookups back to their tables, and applies one step of an optimizer.

It computes TfOpsGroupedEmbeddingBagGrad, TfOpsSumRows and TfOpsUpdateRows, but sums each row once
and applies it at once. A bad id is an error, and no variable has changed then.

params: The handles of distinct variables.
slots: The handles of the rule's slots, table after table.
gradient: For each lookup, the gradient of its pooled rows, in its table's type. See `columns`.
ids: For each lookup, dense ids or the flat values of ragged ones.
row_splits: One vector for each ragged lookup.
weights: One tensor for each weighted lookup, shaped like its ids.
settings: A vector of the rule's constants.
learning_rate: A scalar.
weight_decays: For each table, what its updated rows first shrink by, over the learning rate.
steps_before: A scalar, the number of steps that the optimizer has already taken.
rule: The optimizer's formula.
seeds: For each table, the seed of its random rounding.
tables: For each lookup, the index of its table. It starts at 0, and rises by 0 or 1.
columns: For each lookup, where its gradient starts in the last axis. With -1, its ids are a vector,
  and its gradient has a row of the table for each, as in TfOpsSumRows.
is_ragged: For each lookup, whether it has row splits.
is_weighted: For each lookup, whether it has weights.
is_padded: For each lookup, whether it skips its padding id.
padding_ids: For each lookup, its padding id.
combiners: For each lookup, "sum", "mean" or "sqrtn".
names: For each lookup, what error messages call its ids.
values_names: For each lookup, the `values_name` of TfOpsEmbeddingBag.
)doc");

REGISTER_OP("TfOpsUpdateKeyedTables")
    .Input("params: num_tables * resource")
    .Input("slots: num_slots * resource")
    .Input("gradient: dtypes")
    .Input("ids: Tids")
    .Input("row_splits: Tsplits")
    .Input("weights: Tweights")
    .Input("settings: double")
    .Input("learning_rate: Trate")
    .Input("weight_decays: double")
    .Input("steps_before: Tstep")
    .Input("table_keys: num_tables * resource")
    .Input("last_used: num_tables * resource")
    .Input("is_new: num_tables * resource")
    .Input("counters: num_tables * resource")
    .Input("averages: num_averages * resource")
    .Input("slot_starts: double")
    .Input("claimed_rows: num_claims * int64")
    .Input("claimed_keys: num_claims * int64")
    .Attr("claimed_tables: list(int)")
    .Attr("num_claims: int >= 0")
    .Attr("num_averages: int >= 0")
    .Attr("rule: {'sgd', 'momentum', 'nesterov', 'adagrad', 'rowwise', 'adam', 'amsgrad', 'ftrl'}")
    .Attr("seeds: list(int)")
    .Attr("tables: list(int)")
    .Attr("columns: list(int)")
    .Attr("is_ragged: list(bool)")
    .Attr("is_weighted: list(bool)")
    .Attr("is_padded: list(bool)")
    .Attr("padding_ids: list(int)")
    .Attr("combiners: list(string)")
    .Attr("names: list(string)")
    .Attr("values_names: list(string)")
    .Attr("num_tables: int >= 1")
    .Attr("num_slots: int >= 0")
    .Attr("dtypes: list({half, bfloat16, float, double})")
    .Attr("Tids: list({int32, int64})")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("Tweights: list({float, double}) >= 0")
    .Attr("Trate: {float, double}")
    .Attr("Tstep: {int32, int64}")
    .SetShapeFn(tensorflow::shape_inference::NoOutputs)
    .Doc(R"doc(
Computes TfOpsUpdateTables on keyed tables, and ends their running steps.

A new row's slots start afresh. A row that no longer has the key that a claim names is not updated.
The state of the tables is as in TfOpsAdmitKeys.

averages: For each table, the handle of its rows' moving average, or an empty list. That of a new
  row starts at the row's value.
slot_starts: A vector with the first value of each of the rule's slots.
claimed_rows: For each claim, the rows that a lookup pooled.
claimed_keys: For each claim, the key for which each row was found.
claimed_tables: For each claim, the index of its table.
)doc");

}  // namespace tf_ops
