#include "cc/ops/shapes.h"

namespace tf_ops {

// The decisions have a row for each string.
#define REGISTER_TOKENIZER(name, decisions)                            \
  REGISTER_OP(name)                                                    \
      .Input("strings: string")                                        \
      .Input(decisions)                                                \
      .TF_OPS_ROW_SPLITS.Input("force_split_at_break_character: bool") \
      .Output("tokens: string")                                        \
      .Output("starts: int64")                                         \
      .Output("ends: int64")                                           \
      .Output("token_splits: out_splits_type")                         \
      .Attr("offset_unit: {'byte', 'char'} = 'byte'")                  \
      .Attr("errors: {'keep', 'strict'} = 'keep'")                     \
      .Attr("out_splits_type: {int32, int64} = DT_INT64")              \
      .Attr("values_name: string = ''")                                \
      .SetShapeFn([](InferenceContext* c) { return SetRaggedOutputs(c, c->input(0)); })

REGISTER_TOKENIZER("TfOpsTokenizeFromLogits", "logits: T").Attr("T: {float, double}");

REGISTER_TOKENIZER("TfOpsTokenizeFromLabels", "labels: T")
    .Attr("T: {int32, int64}")
    .Attr("negative_merges: bool = false");

}  // namespace tf_ops
