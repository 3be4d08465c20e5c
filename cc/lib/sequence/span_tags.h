// Which tags a path needs in order to have a given span.
#ifndef TF_OPS_LIB_SEQUENCE_SPAN_TAGS_H_
#define TF_OPS_LIB_SEQUENCE_SPAN_TAGS_H_

#include <array>
#include <cstdint>
#include <vector>

#include "cc/lib/sequence/spans.h"

namespace tf_ops::sequence {

// The places in a span. One tag may take several, as the I of BIO does. A tag with kParts takes
// only kParting, where it stands in for kFirst or kSingle.
enum Place { kFirst, kMiddle, kLast, kSingle, kParting, kPlaces };

// A scheme in which each type has at most one tag for each place.
class SpanTags {
 public:
  static constexpr int64_t kNone = -1;
  using OfType = std::array<int64_t, kPlaces>;  // The tag for each place, or kNone.

  // Refuses a role that no scheme has, and two tags of one type for one place.
  Status Read(const Scheme& scheme);

  // The scheme that was read, with its types numbered from 0. The methods below take those numbers.
  Scheme scheme() const;
  const OfType& of_type(int64_t type) const { return of_type_[type]; }
  const std::vector<OfType>& of_all_types() const { return of_type_; }
  int64_t role(int64_t tag) const { return roles_[tag]; }

 private:
  std::vector<int64_t> roles_, types_;
  std::vector<OfType> of_type_;
};

// The spans of a batch, as FindSpans gives them under tags.scheme().
struct SpanList {
  const SpanTags& tags;
  const Rows& rows;
  const Span* spans;
  const int64_t* splits;
};

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_SPAN_TAGS_H_
