#include <algorithm>
#include <atomic>

#include "cc/lib/tokenize/diagnose.h"
#include "cc/lib/tokenize/tokenize.h"
#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/tokenize/cuts.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/tokenize/utf8-inl.h"
#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::tokenize::HWY_NAMESPACE {
namespace {

constexpr int64_t kBadRow = -1;

// Each mask has a bit for each character: whether it splits, and whether its decision is invalid.
struct Verdicts {
  uint64_t splits = 0;
  uint64_t refused = 0;
};

template <class D, class T>
HWY_INLINE Verdicts ReadVector(D d, Logits<T> logits, int64_t i) {
  hn::Vec<D> split, merge;
  hn::LoadInterleaved2(d, logits.pairs + 2 * i, split, merge);
  return {hn::BitsFromMask(d, hn::Gt(split, merge)),
          hn::BitsFromMask(d, hn::IsEitherNaN(split, merge))};
}

template <class D, class T>
HWY_INLINE Verdicts ReadVector(D d, Labels<T> labels, int64_t i) {
  const auto label = hn::LoadU(d, labels.values + i);
  return {hn::BitsFromMask(d, hn::Eq(label, hn::Zero(d))),
          labels.negative_merges ? 0 : hn::BitsFromMask(d, hn::IsNegative(label))};
}

// Reads the `count` < 64 decisions from `first` on. To fill a vector it may read more, up to `end`.
template <template <class> class Decisions, class T>
HWY_INLINE Verdicts Read(Decisions<T> decisions, int64_t first, int64_t count, int64_t end) {
  const int64_t whole_vectors = hwy::RoundUpTo(count, hn::Lanes(hn::ScalableTag<T>()));
  Verdicts all;
  ForEachVector<T>(std::min(whole_vectors, end - first), [&](auto d, int64_t i) {
    const Verdicts some = ReadVector(d, decisions, first + i);
    all.splits |= some.splits << i;
    all.refused |= some.refused << i;
  });
  return all;
}

// Moves the lowest bits of `bits`, in order, to the bits set in `places`. Highway has no such op.
HWY_INLINE uint64_t Deposit(uint64_t bits, uint64_t places) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
  return _pdep_u64(bits, places);
#else
  uint64_t deposited = 0;
  for (; places != 0; places &= places - 1, bits >>= 1) deposited |= places & -places & -(bits & 1);
  return deposited;
#endif
}

// Fills the blocks of a row. Returns how many tokens it has, or kBadRow.
template <class Decisions>
HWY_INLINE int64_t CutRow(const TokenizerInput& input, Decisions decisions, int64_t row,
                          std::string_view rest, Cuts::Block* out) {
  const int64_t row_end = input.rows.end(row), end = input.rows.num_values();
  const uint64_t splitting_spaces = input.split_after_space ? ~uint64_t{0} : 0;
  int64_t next = input.rows.start(row), tokens = 0;
  uint64_t after_space = 0;
  while (!rest.empty()) {
    const TextBlock block = ReadBlock(rest);
    const int64_t count = hwy::PopCount(block.characters);
    if (count > row_end - next || (input.strict_utf8 && !block.well_formed)) return kBadRow;
    const Verdicts verdicts = Read(decisions, next, count, end);
    const uint64_t text = LowBits(block.size) & ~block.spaces;
    if (verdicts.refused && Deposit(verdicts.refused, block.characters) & text) return kBadRow;

    const uint64_t forced = (block.spaces << 1 | after_space) & splitting_spaces;
    const uint64_t first = tokens == 0 ? text & -text : 0;
    const uint64_t opens = (Deposit(verdicts.splits, block.characters) | forced | first) & text;
    *out++ = {block.characters, text, opens, block.size};
    tokens += hwy::PopCount(opens);
    after_space = block.spaces >> (block.size - 1);
    next += count;
    rest.remove_prefix(block.size);
  }
  return tokens;
}

template <class Decisions>
HWY_NOINLINE bool CutRows(const TokenizerInput& input, Decisions decisions, int64_t begin,
                          int64_t end, const Cuts& cuts) {
  for (int64_t row = begin; row < end; ++row) {
    const std::string_view text = input.strings[row];
    int64_t& tokens = cuts.token_splits[row + 1] = 0;
    if (text.empty()) continue;
    if (row + 2 < end) PrefetchText(input.strings[row + 2]);
    tokens = CutRow(input, decisions, row, text, &cuts.blocks[Cuts::FirstBlock(input.rows, row)]);
    if (tokens == kBadRow) return false;
  }
  return true;
}

// Returns false at the first bad row. Diagnose then writes the message.
bool CutRange(const TokenizerInput& input, int64_t begin, int64_t end, const Cuts& cuts) {
  return std::visit([&](auto decisions) { return CutRows(input, decisions, begin, end, cuts); },
                    input.decisions);
}

}  // namespace
}  // namespace tf_ops::tokenize::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::tokenize {

HWY_EXPORT(CutRange);

Status FindCuts(const TokenizerInput& input, Cuts* cuts, const Workers& workers) {
  cuts->blocks = Buffer<Cuts::Block>(Cuts::FirstBlock(input.rows, input.rows.count()));
  cuts->token_splits = Buffer<int64_t>(input.rows.count() + 1);
  std::atomic<bool> ok = true;
  ParallelForRows(workers, input.rows, /*value_ns=*/2, [&](int64_t begin, int64_t end) {
    if (!HWY_DYNAMIC_DISPATCH(CutRange)(input, begin, end, *cuts)) ok = false;
  });
  if (!ok) return Diagnose(input);
  LengthsToSplits(cuts->token_splits);
  return {};
}

}  // namespace tf_ops::tokenize
#endif  // HWY_ONCE
