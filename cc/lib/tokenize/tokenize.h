//   for each character c of a string that is not whitespace:
//     if c is the first such, or its decision is to split, or (split_after_space and c follows
//     whitespace): start a token
//     append c to the last token
#ifndef TF_OPS_LIB_TOKENIZE_TOKENIZE_H_
#define TF_OPS_LIB_TOKENIZE_TOKENIZE_H_

#include <cstdint>
#include <variant>

#include "cc/base/memory.h"
#include "cc/base/parallel.h"
#include "cc/base/rows.h"
#include "cc/base/views.h"

namespace tf_ops {

// Pairs (split, merge). A tie merges, and NaN is refused.
template <class T>
struct Logits {
  const T* pairs;
};

// 0 splits and a positive label merges.
struct Labels {
  Integers values;
  bool negative_merges;  // Otherwise it is refused.
};

struct TokenizerInput {
  Strings strings;  // One for each of `rows`.
  Rows rows;        // Of `decisions`. A row may be longer than its string.
  std::variant<Logits<float>, Logits<double>, Labels> decisions;
  bool split_after_space = true;
  bool character_offsets = false;
  bool strict_utf8 = false;
};

// Checks the input, and gives the row splits of the tokens.
Status CountTokens(const TokenizerInput& input, Buffer<int64_t>* splits, const Workers& workers);

// Requires the rows that CountTokens gave for the same input.
void WriteTokens(const TokenizerInput& input, const Rows& token_rows, OutputStrings tokens,
                 int64_t* starts, int64_t* ends, const Workers& workers);

}  // namespace tf_ops

#endif  // TF_OPS_LIB_TOKENIZE_TOKENIZE_H_
