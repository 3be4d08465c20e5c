// The probabilities of spans in a smoothed Chain of chain-inl.h. Compiled once for each target.
//
// A span fixes its tags, but for a choice of the first. Its probability is therefore
//   P(the last tag, and then one that ends the span there)
//   x the links between its tags
//   x P(a tag before it that lets it begin | the first tag).
// The two sums take a few vectors each. Nothing is subtracted, so what cannot be is exactly 0.
#if defined(TF_OPS_LIB_SEQUENCE_SPAN_CHAIN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_SEQUENCE_SPAN_CHAIN_INL_H_
#undef TF_OPS_LIB_SEQUENCE_SPAN_CHAIN_INL_H_
#else
#define TF_OPS_LIB_SEQUENCE_SPAN_CHAIN_INL_H_
#endif

#include <algorithm>

#include "cc/lib/sequence/chain-inl.h"
#include "cc/lib/sequence/span_tags.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {

template <class T, class Chain>
class SpanChain {
  using OfType = SpanTags::OfType;
  static constexpr int64_t kNone = SpanTags::kNone;
  static constexpr hn::ScalableTag<T> d{};

 public:
  SpanChain(const Chain& chain, const SpanTags& tags, Scratch& scratch)
      : chain_(chain), tags_(tags), terms_(scratch.Take<T>(chain.width + kLanes<T>) + kLanes<T>) {}

  // Both `first` and `last` are in the span, and go by the steps of the chain.
  T Probability(int64_t first, int64_t last, int64_t type) const {
    const OfType& own = tags_.of_type(type);
    double total = 0;
    if (first == last) {
      for (const int64_t tag : {own[kSingle], own[kParting]}) {
        if (tag != kNone) total += Entry(first, tag, own) * Exit(last, tag, own);
      }
    } else {
      double rest = Exit(last, own[kLast], own);
      int64_t later = own[kLast];
      for (int64_t t = last; t > first + 1; --t, later = own[kMiddle]) {
        rest *= chain_.LinkAt(t, own[kMiddle], later);
      }
      for (const int64_t tag : {own[kFirst], own[kParting]}) {
        if (tag == kNone) continue;
        total += Entry(first, tag, own) * chain_.LinkAt(first + 1, tag, later) * rest;
      }
    }
    return std::min(total, 1.0);  // Rounding can lift a probability above 1.
  }

 private:
  // P(a span begins at step t | `tag` is there)
  double Entry(int64_t t, int64_t tag, const OfType& own) const {
    const int64_t role = tags_.role(tag);
    if (role & kParts) return AfterOwnType(t, tag, own);
    if (!(role & kContinues) || t == 0) return 1;
    // The tag would join any span of its type, but a stray parting tag has begun none.
    const double entry = AfterOtherType(t, tag, own);
    const int64_t stray = own[kParting];
    if (stray == kNone) return entry;
    return entry + chain_.LinkAt(t, stray, tag) * AfterOtherType(t - 1, stray, own);
  }

  double AfterOwnType(int64_t t, int64_t tag, const OfType& own) const {
    double sum = 0;
    for (auto before = own.begin(); t > 0 && before != own.end(); ++before) {
      const bool is_new = std::find(own.begin(), before, *before) == before;
      if (*before != kNone && is_new) sum += chain_.LinkAt(t, *before, tag);
    }
    return sum;
  }

  double AfterOtherType(int64_t t, int64_t tag, const OfType& own) const {
    if (t == 0) return 1;
    chain_.LinksInto(t, tag, terms_);
    for (const int64_t before : own) terms_[before] = 0;
    return hn::GetLane(Sum(d, terms_, chain_.width));
  }

  // P(`tag` is at step t, and a span that reaches it ends there)
  double Exit(int64_t t, int64_t tag, const OfType& own) const {
    const int64_t role = tags_.role(tag);
    if (!(role & kExtends) || t + 1 == chain_.sequence.length) return chain_.marginals[t][tag];
    chain_.LinksFrom(t + 1, tag, terms_);
    MultiplyEach(terms_, chain_.marginals[t + 1], chain_.width, terms_);
    terms_[own[kMiddle]] = terms_[own[kLast]] = 0;
    if (role & kParts) {
      for (const OfType& other : tags_.of_all_types()) {
        if (other[kParting] != tag) terms_[other[kParting]] = 0;
      }
    }
    return hn::GetLane(Sum(d, terms_, chain_.width));
  }

  const Chain& chain_;
  const SpanTags& tags_;
  T* const terms_;  // There is room before the first, so that kNone can be zeroed like any tag.
};

}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_SEQUENCE_SPAN_CHAIN_INL_H_
