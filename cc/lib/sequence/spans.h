#ifndef TF_OPS_LIB_SEQUENCE_SPANS_H_
#define TF_OPS_LIB_SEQUENCE_SPANS_H_

#include <cstdint>
#include <vector>

#include "cc/base/memory.h"
#include "cc/base/rows.h"
#include "cc/base/status.h"
#include "cc/base/views.h"

namespace tf_ops::sequence {

// What a tag may do, as bits. Graphs store these values.
enum Role : int64_t {
  kBegins = 1,     // It is the first tag of a span.
  kContinues = 2,  // It joins the span before it, if that is of its type and can be extended.
  kExtends = 4,    // Its span may go on.
  kEnds = 8,       // Its span is complete if it stops here.
  // It parts two spans of one type. So it begins a span only right after a tag that has a role and
  // its type, and a span that stops at it is dropped before such a parting tag of another type.
  kParts = 16,
};

// One entry for each tag.
struct Scheme {
  Integers roles;
  Integers types;
};

struct Span {
  int64_t start, end, type;  // Within the row, and `end` is exclusive.
};

// Appends the complete spans of each row, and gives their row splits. Negative tags are skipped.
Status FindSpans(Integers tags, const Rows& rows, const Scheme& scheme, std::vector<Span>* spans,
                 Buffer<int64_t>* splits);

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_SPANS_H_
