// A planted fault: cc/lib/sequence/spans.h defines this type with three fields. The check of the
// one-definition rule links this file too, and fails unless the compiler refuses it.
#include <cstdint>
#include <vector>

namespace tf_ops::sequence {

struct Span {
  int64_t start, count;
};

std::vector<Span> MakeSpans(int64_t count) { return std::vector<Span>(count); }

}  // namespace tf_ops::sequence
