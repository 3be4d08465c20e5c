#include "cc/lib/tokenize/tokenize.h"

#include <algorithm>
#include <cmath>

#include "cc/lib/tokenize/utf8.h"

namespace tf_ops {
namespace {

constexpr int64_t kBadRow = -1;

template <class T>
bool Splits(const Logits<T>& logits, int64_t i) {
  return logits.pairs[2 * i] > logits.pairs[2 * i + 1];
}
template <class T>
bool IsRefused(const Logits<T>& logits, int64_t i) {
  return std::isunordered(logits.pairs[2 * i], logits.pairs[2 * i + 1]);
}
template <class T>
Status Refuse(const Logits<T>& logits, int64_t i, const Rows& rows) {
  return InvalidArgument("logits", rows.Where(i), " = (", logits.pairs[2 * i], ", ",
                         logits.pairs[2 * i + 1], ") must not hold NaN");
}
template <class T>
const char* Name(const Logits<T>&) {
  return "logits";
}

bool Splits(const Labels& labels, int64_t i) { return labels.values[i] == 0; }
bool IsRefused(const Labels& labels, int64_t i) {
  return labels.values[i] < 0 && !labels.negative_merges;
}
Status Refuse(const Labels& labels, int64_t i, const Rows& rows) {
  return InvalidArgument("labels", rows.Where(i), " = ", labels.values[i],
                         " must be 0 (split) or positive (merge); a decoder gives -1 where it "
                         "finds no legal path");
}
const char* Name(const Labels&) { return "labels"; }

const uint8_t* Bytes(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

// Calls visit(offset, index, character) for each character of `text` until it returns false.
template <class Visit>
[[gnu::always_inline]] inline bool AllCharacters(std::string_view text, const Visit& visit) {
  const int64_t size = text.size();
  for (int64_t offset = 0, index = 0; offset < size; ++index) {
    const Character character = ReadCharacter(Bytes(text) + offset, size - offset);
    if (!visit(offset, index, character)) return false;
    offset += character.bytes;
  }
  return true;
}

// Each string is an allocation of its own, which the processor's prefetcher cannot foresee.
void PrefetchText(const TokenizerInput& input, int64_t row) {
  if (row >= input.rows.count()) return;
  const std::string_view text = input.strings[row];
  for (size_t byte = 0; byte < std::min<size_t>(text.size(), 1024); byte += 64) {
    __builtin_prefetch(text.data() + byte);
  }
}

// Calls visit(opens_token, offset, index, bytes) for each character that belongs to a token.
// Returns false for a bad row. Decisions are close to random, so nothing here branches on them.
template <class Decisions, class Visit>
[[gnu::always_inline]] inline bool WalkRow(const TokenizerInput& input, Decisions decisions,
                                           int64_t row, const Visit& visit) {
  const int64_t start = input.rows.start(row), length = input.rows.length(row);
  const bool strict = input.strict_utf8, split_after_space = input.split_after_space;
  bool must_open = true;
  PrefetchText(input, row + 2);
  return AllCharacters(input.strings[row], [&](int64_t offset, int64_t index, Character character) {
    if (index == length || (character.kind == Character::kIllFormed && strict)) return false;
    if (character.kind == Character::kSpace) {
      must_open |= split_after_space;
      return true;
    }
    if (IsRefused(decisions, start + index)) return false;
    visit(must_open | Splits(decisions, start + index), offset, index, character.bytes);
    must_open = false;
    return true;
  });
}

// Says why WalkRow gave up on a row.
template <class Decisions>
Status Diagnose(const TokenizerInput& input, Decisions decisions, int64_t row) {
  const std::string where = input.rows.WhereRow(row);
  const std::string_view text = input.strings[row];
  const int64_t start = input.rows.start(row), length = input.rows.length(row);
  Status status;
  int64_t characters = 0;
  AllCharacters(text, [&](int64_t offset, int64_t index, Character character) {
    if (character.kind == Character::kIllFormed && input.strict_utf8) {
      status = InvalidArgument("strings", where, " is not valid UTF-8 at byte ", offset, " (0x",
                               std::hex, int{Bytes(text)[offset]},
                               "); errors=\"keep\" accepts such text");
    } else if (index < length && character.kind != Character::kSpace &&
               IsRefused(decisions, start + index)) {
      status = Refuse(decisions, start + index, input.rows);
    }
    ++characters;
    return status.ok();
  });
  TF_OPS_TRY(status);
  return InvalidArgument("strings", where, " has ", characters, " characters, but ",
                         Name(decisions), where, " covers only ", length);
}

// Not inlined, so that its loop has the registers to itself.
template <class Decisions>
[[gnu::noinline]] int64_t CountRow(const TokenizerInput& input, Decisions decisions, int64_t row) {
  int64_t tokens = 0;
  const auto count = [&](bool opens, int64_t, int64_t, int64_t) { tokens += opens; };
  return WalkRow(input, decisions, row, count) ? tokens : kBadRow;
}

template <class Decisions>
Status Count(const TokenizerInput& input, Decisions decisions, Buffer<int64_t>& splits,
             const Workers& workers) {
  ParallelForRows(workers, input.rows, /*value_ns=*/2, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) splits[row + 1] = CountRow(input, decisions, row);
  });
  for (int64_t row = 0; row < input.rows.count(); ++row) {
    if (splits[row + 1] == kBadRow) return Diagnose(input, decisions, row);
  }
  LengthsToSplits(splits);
  return {};
}

// Writes the offsets of a row's tokens. Returns how many bytes or characters those hold.
template <bool kInCharacters, class Decisions>
[[gnu::noinline]] int64_t WriteOffsets(const TokenizerInput& input, Decisions decisions,
                                       int64_t row, int64_t* __restrict starts,
                                       int64_t* __restrict ends) {
  int64_t token = -1, start = 0, held = 0;
  WalkRow(input, decisions, row, [&](bool opens, int64_t offset, int64_t index, int64_t bytes) {
    const int64_t at = kInCharacters ? index : offset, width = kInCharacters ? 1 : bytes;
    token += opens;
    start += (at - start) & -int64_t{opens};
    starts[token] = start;
    ends[token] = at + width;
    held += width;
  });
  return held;
}

// Copies `text` to `out`, if that is not null, without its whitespace. Returns the size.
size_t CopyWithoutSpace(std::string_view text, char* out) {
  size_t size = 0;
  AllCharacters(text, [&](int64_t offset, int64_t, Character character) {
    if (character.kind == Character::kSpace) return true;
    if (out != nullptr) CopyBytes(text.data() + offset, character.bytes, out + size);
    size += character.bytes;
    return true;
  });
  return size;
}

template <class Decisions>
void WriteRow(const TokenizerInput& input, Decisions decisions, int64_t row, int64_t first,
              int64_t last, OutputStrings tokens, int64_t* starts, int64_t* ends) {
  // The bytes between the offsets that are not the tokens' own: whitespace that was merged over.
  int64_t gaps = -WriteOffsets<false>(input, decisions, row, starts + first, ends + first);
  for (int64_t token = first; token < last; ++token) gaps += ends[token] - starts[token];

  const char* text = input.strings[row].data();
  for (int64_t token = first; token < last; ++token) {
    const std::string_view span(text + starts[token], ends[token] - starts[token]);
    if (gaps == 0) {
      CopyBytes(span.data(), span.size(), tokens.Allocate(token, span.size()));
    } else {
      CopyWithoutSpace(span, tokens.Allocate(token, CopyWithoutSpace(span, nullptr)));
    }
  }
  if (input.character_offsets) {
    WriteOffsets<true>(input, decisions, row, starts + first, ends + first);
  }
}

}  // namespace

Status CountTokens(const TokenizerInput& input, Buffer<int64_t>* splits, const Workers& workers) {
  *splits = Buffer<int64_t>(input.rows.count() + 1);
  return std::visit([&](auto decisions) { return Count(input, decisions, *splits, workers); },
                    input.decisions);
}

void WriteTokens(const TokenizerInput& input, const Rows& token_rows, OutputStrings tokens,
                 int64_t* starts, int64_t* ends, const Workers& workers) {
  ParallelForRows(workers, token_rows, /*value_ns=*/20, [&](int64_t begin, int64_t end) {
    std::visit(
        [&](auto decisions) {
          for (int64_t row = begin; row < end; ++row) {
            WriteRow(input, decisions, row, token_rows.start(row), token_rows.end(row), tokens,
                     starts, ends);
          }
        },
        input.decisions);
  });
}

}  // namespace tf_ops
