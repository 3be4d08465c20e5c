#include "cc/lib/sequence/span_tags.h"

#include <map>

namespace tf_ops::sequence {
namespace {

// What a tag must be able to do in each Place.
constexpr int64_t kNeeds[kPlaces] = {kBegins | kExtends, kContinues | kExtends, kContinues | kEnds,
                                     kBegins | kEnds, kBegins | kExtends | kEnds | kParts};

bool Takes(int64_t role, int place) {
  return (role & kNeeds[place]) == kNeeds[place] && (role & kParts) == (kNeeds[place] & kParts);
}

}  // namespace

Status SpanTags::Read(const Scheme& scheme) {
  std::map<int64_t, int64_t> numbers;
  for (int64_t tag = 0; tag < scheme.roles.size(); ++tag) {
    const int64_t role = roles_.emplace_back(scheme.roles[tag]);
    const auto [type, is_new] = numbers.try_emplace(scheme.types[tag], numbers.size());
    if (is_new) of_type_.emplace_back().fill(kNone);
    OfType& tags = of_type_[types_.emplace_back(type->second)];
    int64_t explained = 0;
    for (int place = 0; place < kPlaces; ++place) {
      if (!Takes(role, place)) continue;
      if (tags[place] != kNone) {
        return InvalidArgument("roles[", tag, "] = ", role, " takes a place in a span that tag ",
                               tags[place], " of the same type has already");
      }
      tags[place] = tag;
      explained |= kNeeds[place];
    }
    // A tag that can both begin and continue a span must take all places, as the I of IO does.
    const bool is_mixed = (role & kBegins) && (role & kContinues);
    if (role != (is_mixed ? kNeeds[kFirst] | kNeeds[kLast] : explained)) {
      return InvalidArgument("roles[", tag, "] = ", role, " is in no scheme");
    }
  }
  return {};
}

Scheme SpanTags::scheme() const {
  const int64_t size = roles_.size();
  return {Integers(roles_.data(), size), Integers(types_.data(), size)};
}

}  // namespace tf_ops::sequence
