#include "cc/lib/tokenize/diagnose.h"

#include <cmath>

#include "cc/lib/tokenize/utf8.h"

namespace tf_ops::tokenize {
namespace {

template <class T>
Status Check(Logits<T> logits, int64_t i, const Rows& rows) {
  const T split = logits.pairs[2 * i], merge = logits.pairs[2 * i + 1];
  if (!std::isunordered(split, merge)) return {};
  return InvalidArgument("logits", rows.Where(i), " = (", split, ", ", merge,
                         ") must not hold NaN");
}

template <class T>
Status Check(Labels<T> labels, int64_t i, const Rows& rows) {
  if (labels.values[i] >= 0 || labels.negative_merges) return {};
  return InvalidArgument("labels", rows.Where(i), " = ", labels.values[i],
                         " must be 0 (split) or positive (merge); a decoder gives -1 where it "
                         "finds no legal path");
}

template <class T>
const char* Name(Logits<T>) {
  return "logits";
}

template <class T>
const char* Name(Labels<T>) {
  return "labels";
}

template <class Decisions>
Status CheckRow(const TokenizerInput& input, Decisions decisions, int64_t row) {
  const std::string_view text = input.strings[row];
  const int64_t start = input.rows.start(row), length = input.rows.length(row);
  Status status;
  int64_t characters = 0;
  ForEachCharacter(text, [&](int64_t offset, Character character) {
    if (character.kind == Character::kIllFormed && input.strict_utf8) {
      status = InvalidArgument("strings", input.rows.WhereRow(row), " is not valid UTF-8 at byte ",
                               offset, " (0x", std::hex, int{Bytes(text)[offset]},
                               "); errors=\"keep\" accepts such text");
    } else if (characters < length && character.kind != Character::kSpace) {
      status = Check(decisions, start + characters, input.rows);
    }
    ++characters;
    return status.ok();
  });
  if (!status.ok() || characters <= length) return status;
  const std::string where = input.rows.WhereRow(row);
  return InvalidArgument("strings", where, " has ", characters, " characters, but ",
                         Name(decisions), where, " covers only ", length);
}

}  // namespace

Status Diagnose(const TokenizerInput& input) {
  for (int64_t row = 0; row < input.rows.count(); ++row) {
    const auto check = [&](auto decisions) { return CheckRow(input, decisions, row); };
    TF_OPS_TRY(std::visit(check, input.decisions));
  }
  return Status(Status::kInternal, "the tokenizer's inputs changed while it read them");
}

}  // namespace tf_ops::tokenize
