#include <string_view>

#include "cc/lib/tokenize/tokenize.h"
#include "cc/simd/targets.h"

// This file uses no vectors. It is compiled for each target to get fast bit counts and scans.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/tokenize/write.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/tokenize/utf8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::tokenize::HWY_NAMESPACE {
namespace {

// Writes the offsets of the tokens of a string of `size` bytes. Returns whether any of them merges
// over whitespace.
template <bool kInCharacters>
HWY_INLINE bool WriteOffsets(const Cuts::Block* blocks, int64_t size, int64_t* starts,
                             int64_t* ends) {
  int64_t tokens = 0, base = 0;
  uint64_t after_space = 0, gaps = 0;
  while (size > 0) {
    const Cuts::Block block = *blocks++;
    const auto before_lowest = [](uint64_t bits) { return ~bits & (bits - 1); };
    const auto offset_of_lowest = [&](uint64_t bits) -> int64_t {
      return base + (kInCharacters ? hwy::PopCount(block.characters & before_lowest(bits))
                                   : hwy::Num0BitsBelowLS1Bit_Nonzero64(bits));
    };
    // Each stretch of text writes its token's end. A later stretch of that token overwrites it.
    for (uint64_t stops = block.text << 1 & (block.opens | ~block.text); stops != 0;
         stops &= stops - 1) {
      ends[tokens - 1 + hwy::PopCount(block.opens & before_lowest(stops))] =
          offset_of_lowest(stops);
    }
    for (uint64_t opens = block.opens; opens != 0; opens &= opens - 1) {
      starts[tokens++] = offset_of_lowest(opens);
    }
    gaps |= (~block.text << 1 | after_space) & block.text & ~block.opens;
    after_space = ~block.text >> (block.size - 1) & 1;
    base += kInCharacters ? hwy::PopCount(block.characters) : block.size;
    size -= block.size;
  }
  return gaps != 0;
}

// Writes the tokens [first, last) of `text`, whose offsets may take in whitespace.
void WriteWithoutSpace(std::string_view text, int64_t first, int64_t last, const int64_t* starts,
                       const int64_t* ends, StringWriter tokens, Buffer<char>& memory) {
  char* const kept = memory.Reserve(text.size());
  const auto without_space = [&](int64_t token) {
    const std::string_view span = text.substr(starts[token], ends[token] - starts[token]);
    char* const to = kept + starts[token];
    size_t size = 0;
    ForEachCharacter(span, [&](int64_t offset, Character character) {
      CopyBytes(span.data() + offset, character.bytes, to + size);
      size += character.kind == Character::kSpace ? 0 : character.bytes;
      return true;
    });
    return std::string_view(to, size);
  };
  tokens.Write(first, last, without_space, kept + text.size());
}

void WriteRange(const TokenizerInput& input, const Cuts& cuts, int64_t begin, int64_t end,
                StringWriter tokens, int64_t* starts, int64_t* ends) {
  Buffer<char> memory;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t first = cuts.token_splits[row], last = cuts.token_splits[row + 1];
    if (first == last) continue;
    if (row + 2 < end) PrefetchText(input.strings[row + 2]);
    const std::string_view text = input.strings[row];
    const Cuts::Block* blocks = &cuts.blocks[Cuts::FirstBlock(input.rows, row)];
    if (WriteOffsets<false>(blocks, text.size(), starts + first, ends + first)) {
      WriteWithoutSpace(text, first, last, starts, ends, tokens, memory);
    } else {
      const auto span = [=](int64_t token) {
        return std::string_view(text.data() + starts[token], ends[token] - starts[token]);
      };
      tokens.Write(first, last, span, text.data() + text.size());
    }
    if (input.character_offsets) {
      WriteOffsets<true>(blocks, text.size(), starts + first, ends + first);
    }
  }
}

}  // namespace
}  // namespace tf_ops::tokenize::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::tokenize {

HWY_EXPORT(WriteRange);

void WriteTokens(const TokenizerInput& input, const Cuts& cuts, StringWriter tokens,
                 int64_t* starts, int64_t* ends, const Workers& workers) {
  const Rows token_rows = Rows::Trusted(cuts.token_splits);
  ParallelForRows(workers, token_rows, /*value_ns=*/10, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(WriteRange)(input, cuts, begin, end, tokens, starts, ends);
  });
}

}  // namespace tf_ops::tokenize
#endif  // HWY_ONCE
