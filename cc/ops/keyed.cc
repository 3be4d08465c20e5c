// The ops on the keys of keyed tables. cc/lib/keyed/state.h describes a table's state, which is in
// the variables "table_keys", "last_used", "is_new" and "counters". State that no table can have
// had is an error.
#include "cc/ops/shapes.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tf_ops {
namespace {

absl::Status ShapesOfKeys(InferenceContext* c) {
  return c->set_output("rows", InputShapes(c, "keys"));
}

}  // namespace

REGISTER_OP("TfOpsFingerprintKeys")
    .Input("strings: string")
    .Output("keys: int64")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc(R"doc(
Gives the key that each string stands for: the bits of its Fingerprint64.
)doc");

REGISTER_OP("TfOpsFindKeys")
    .Input("table_keys: N * resource")
    .Input("counters: N * resource")
    .Input("keys: N * int64")
    .Output("rows: N * int64")
    .Attr("N: int >= 1")
    .Attr("is_padded: list(bool)")
    .Attr("padding_keys: list(int)")
    .SetIsStateful()
    .SetShapeFn(ShapesOfKeys)
    .Doc(R"doc(
Finds the rows of keys, for several lookups, and changes nothing.

table_keys: For each lookup, the handle of its table's keys.
counters: For each lookup, the handle of its table's counters.
keys: For each lookup, keys of any shape.
rows: The row of each key, or -1 for padding and for a key that is not held.
is_padded: For each lookup, whether it has a padding key.
padding_keys: For each lookup, its padding key.
)doc");

REGISTER_OP("TfOpsAdmitKeys")
    .Input("params: N * resource")
    .Input("table_keys: N * resource")
    .Input("last_used: N * resource")
    .Input("is_new: N * resource")
    .Input("counters: N * resource")
    .Input("counts: num_counts * resource")
    .Input("keeps_step: N * bool")
    .Input("keys: N * int64")
    .Input("occurrences: num_occurrences * int64")
    .Input("offsets_and_scales: double")
    .Output("rows: N * int64")
    .Attr("N: int >= 1")
    .Attr("num_counts: int >= 0")
    .Attr("num_occurrences: int >= 0")
    .Attr("is_padded: list(bool)")
    .Attr("padding_keys: list(int)")
    .Attr("min_counts: list(int)")
    .Attr("num_shards: list(int)")
    .Attr("distributions: list(string)")
    .SetIsStateful()
    .SetShapeFn(ShapesOfKeys)
    .Doc(R"doc(
Finds the rows of keys for a training step, and gives rows to new keys, in distinct tables.

cc/lib/keyed/editor.h has the rules.

params: For each table, the handle of its rows.
table_keys: For each table, the handle of its keys.
last_used: For each table, the handle of its rows' last steps.
is_new: For each table, the handle of its marks on new rows.
counters: For each table, the handle of its counters.
counts: For each table with a min_count above 1, the handle of its counts.
keeps_step: For each table, a scalar. If it is false, a step that is running ends first.
keys: For each table, keys of any shape.
occurrences: For each table, how many times each of `keys` has occurred. An empty list means once.
offsets_and_scales: [N, 2]. What is added to each table's random values, and multiplies them.
rows: The row of each key, or -1 for padding and for a key that was not admitted.
is_padded: For each table, whether it has a padding key.
padding_keys: For each table, its padding key.
min_counts: For each table, at which occurrence a key is admitted.
num_shards: For each table, of how many shards it is one.
distributions: For each table, "constant", "uniform", "normal" or "truncated_normal".
)doc");

REGISTER_OP("TfOpsAssignKeys")
    .Input("params: resource")
    .Input("table_keys: resource")
    .Input("last_used: resource")
    .Input("is_new: resource")
    .Input("counters: resource")
    .Input("keeps_step: bool")
    .Input("keys: int64")
    .Input("vectors: T")
    .Output("refused: int64")
    .Attr("T: {half, bfloat16, float, double, uint8}")
    .SetShapeFn(tensorflow::shape_inference::ScalarShape)
    .Doc(R"doc(
Writes the rows of keys, and admits those that are new. The state is as in TfOpsAdmitKeys.

keys: A vector. Of a repeated key, the last row counts.
vectors: A row of the table for each key.
refused: How many keys found no row.
)doc");

REGISTER_OP("TfOpsRemoveKeys")
    .Input("params: resource")
    .Input("table_keys: resource")
    .Input("last_used: resource")
    .Input("is_new: resource")
    .Input("counters: resource")
    .Input("keeps_step: bool")
    .Input("keys: int64")
    .Input("max_age: int64")
    .Output("removed: int64")
    .SetShapeFn(tensorflow::shape_inference::ScalarShape)
    .Doc(R"doc(
Removes keys, and clears their rows. The state is as in TfOpsAdmitKeys.

keys: A vector. Those that are not held are ignored.
max_age: A scalar. Unless it is negative, all keys go that this many last steps have not used.
removed: How many keys have gone.
)doc");

}  // namespace tf_ops
