#include "cc/ops/shapes.h"

namespace tf_ops {
namespace {

absl::Status TokensShapes(InferenceContext* c) { return SetRaggedOutputs(c, c->input(0)); }

}  // namespace

REGISTER_OP("TfOpsTokenizeFromLogits")
    .Input("strings: string")
    .Input("logits: T")
    .Input("row_splits: Tsplits")
    .Input("force_split_at_break_character: bool")
    .Output("tokens: string")
    .Output("starts: int64")
    .Output("ends: int64")
    .Output("token_splits: out_splits_type")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("offset_unit: {'byte', 'char'} = 'byte'")
    .Attr("errors: {'keep', 'strict'} = 'keep'")
    .Attr("out_splits_type: {int32, int64} = DT_INT64")
    .Attr("values_name: string = ''")
    .Attr("T: {float, double}")
    .SetShapeFn(TokensShapes)
    .Doc(R"doc(
Splits strings into tokens where the logits of a character favour a split.

strings: UTF-8 text, of any shape.
logits: A row for each string, with a pair (split, merge) for each character. A row may be longer
  than its string. A tie merges, and NaN is an error.
row_splits: The row splits of ragged decisions, or an empty list.
force_split_at_break_character: A scalar. Whether a token always starts after whitespace.
tokens: The tokens of all strings, flat and without whitespace.
starts: The offset of each token in its string.
ends: The offset after the end of each token.
token_splits: The row splits of the other outputs, with a row for each string.
offset_unit: Whether offsets count bytes or characters.
errors: "keep" takes each ill-formed sequence for a character, and "strict" refuses it.
out_splits_type: The type of `token_splits`.
values_name: The attribute in which a user finds the flat values, such as "values". Only error
  messages use it.
)doc");

REGISTER_OP("TfOpsTokenizeFromLabels")
    .Input("strings: string")
    .Input("labels: T")
    .Input("row_splits: Tsplits")
    .Input("force_split_at_break_character: bool")
    .Output("tokens: string")
    .Output("starts: int64")
    .Output("ends: int64")
    .Output("token_splits: out_splits_type")
    .Attr("Tsplits: list({int32, int64}) >= 0")
    .Attr("offset_unit: {'byte', 'char'} = 'byte'")
    .Attr("errors: {'keep', 'strict'} = 'keep'")
    .Attr("out_splits_type: {int32, int64} = DT_INT64")
    .Attr("values_name: string = ''")
    .Attr("T: {int32, int64}")
    .Attr("negative_merges: bool = false")
    .SetShapeFn(TokensShapes)
    .Doc(R"doc(
Splits strings into tokens where the label of a character is 0.

strings: UTF-8 text, of any shape.
labels: A row for each string, with a label for each character. A row may be longer than its string.
  A positive label merges.
row_splits: The row splits of ragged decisions, or an empty list.
force_split_at_break_character: A scalar. Whether a token always starts after whitespace.
tokens: The tokens of all strings, flat and without whitespace.
starts: The offset of each token in its string.
ends: The offset after the end of each token.
token_splits: The row splits of the other outputs, with a row for each string.
offset_unit: Whether offsets count bytes or characters.
errors: "keep" takes each ill-formed sequence for a character, and "strict" refuses it.
out_splits_type: The type of `token_splits`.
values_name: The attribute in which a user finds the flat values, such as "values". Only error
  messages use it.
negative_merges: Whether a negative label merges. Otherwise it is an error.
)doc");

}  // namespace tf_ops
