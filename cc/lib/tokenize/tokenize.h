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
#include "cc/base/string_writer.h"
#include "cc/base/views.h"

namespace tf_ops::tokenize {

// Pairs (split, merge). A tie merges, and NaN is refused.
template <class T>
struct Logits {
  const T* pairs;
};

// 0 splits and a positive label merges.
template <class T>
struct Labels {
  const T* values;
  bool negative_merges;  // Otherwise it is refused.
};

struct TokenizerInput {
  Strings strings;  // One for each of `rows`.
  Rows rows;        // Of `decisions`. A row may be longer than its string.
  std::variant<Logits<float>, Logits<double>, Labels<int32_t>, Labels<int64_t>> decisions;
  bool split_after_space = true;
  bool character_offsets = false;
  bool strict_utf8 = false;
};

// Where the tokens lie.
struct Cuts {
  // Up to 63 bytes of a string, in whole characters, with a bit for each byte.
  struct Block {
    uint64_t characters;  // The first byte of each.
    uint64_t text;        // Every byte but those of whitespace.
    uint64_t opens;       // The first byte of each token.
    int64_t size;
  };
  // Returns where a row's blocks start. Every block but a string's last has at least 60 bytes, and
  // so at least 15 decisions. That leaves each row enough room without counting its blocks first.
  static int64_t FirstBlock(const Rows& decisions, int64_t row) {
    return row + decisions.start(row) / 15;
  }

  Buffer<Block> blocks;
  Buffer<int64_t> token_splits;
};

// Finds the tokens of every string, and refuses an input that is invalid.
Status FindCuts(const TokenizerInput& input, Cuts* cuts, const Workers& workers);

// Writes the tokens and their offsets. `cuts` must come from FindCuts on the same input.
void WriteTokens(const TokenizerInput& input, const Cuts& cuts, StringWriter tokens,
                 int64_t* starts, int64_t* ends, const Workers& workers);

}  // namespace tf_ops::tokenize

#endif  // TF_OPS_LIB_TOKENIZE_TOKENIZE_H_
