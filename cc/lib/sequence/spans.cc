#include "cc/lib/sequence/spans.h"

namespace tf_ops::sequence {

Status FindSpans(Integers tags, const Rows& rows, const Scheme& scheme, std::vector<Span>* spans,
                 Buffer<int64_t>* splits) {
  *splits = Buffer<int64_t>(rows.count() + 1);
  (*splits)[0] = 0;
  for (int64_t row = 0; row < rows.count(); ++row) {
    Span span{};
    int64_t open = 0;    // The role of the last tag of `span`, or none outside a span.
    int64_t before = 0;  // The role of the last tag, whose type is that of `span`.
    for (int64_t start = rows.start(row), t = 0; t < rows.length(row); ++t) {
      const int64_t tag = tags[start + t];
      if (tag < 0) continue;
      if (tag >= scheme.roles.size()) {
        return InvalidArgument("tags", rows.Where(start + t), " = ", tag, " is not below the ",
                               scheme.roles.size(), " labels");
      }
      const int64_t role = scheme.roles[tag], type = scheme.types[tag];
      if ((open & kExtends) && (role & kContinues) && type == span.type) {
        span.end = t + 1;
        open = role;
      } else {
        const bool is_stray = (role & kParts) && (before == 0 || type != span.type);
        if ((open & kEnds) && !(is_stray && (open & kParts))) spans->push_back(span);
        span = {t, t + 1, type};
        open = (role & kBegins) && !is_stray ? role : 0;
      }
      before = role;
    }
    if (open & kEnds) spans->push_back(span);
    (*splits)[row + 1] = spans->size();
  }
  return {};
}

}  // namespace tf_ops::sequence
