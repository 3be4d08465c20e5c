#include "cc/lib/sequence/spans.h"

#include "tests/cc/fuzz/sequence/problem.h"

namespace tf_ops::sequence {

void CheckSpans(Choices& choices, const Workers&) {
  const int64_t labels = choices.Below(6), rows = choices.Below(4);
  const IntegerArray plain(choices, Drawn(labels, [&] { return choices.Between(-1, 15); }));
  const IntegerArray types(choices, Drawn(labels, [&] { return choices.Below(2); }));
  const Layout layout(choices, rows, choices.Size(6, 40));
  const IntegerArray tags(choices, Drawn(layout.size, [&] {
                            return choices.OneIn(64) ? choices.Extreme()
                                                     : choices.Between(-1, labels - 1);
                          }));
  std::vector<int64_t> bits(labels);
  for (int64_t i = 0; i < labels; ++i) bits[i] = plain[i] ^ (choices.OneIn(3) * kParts);
  const IntegerArray roles(choices, bits);
  bool valid = true;
  for (int64_t i = 0; i < layout.size; ++i) valid &= tags[i] < labels;
  std::vector<Span> spans;
  Buffer<int64_t> splits;
  EXPECT(FindSpans(tags.view(), layout.rows, {roles.view(), types.view()}, &spans, &splits).ok() ==
         valid);
  if (!valid) return;

  size_t found = 0;
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<int64_t> places;
    for (int64_t t = 0; t < layout.length(row); ++t) {
      if (tags[layout.start(row) + t] >= 0) places.push_back(t);
    }
    const auto role = [&](size_t k) { return roles[tags[layout.start(row) + places[k]]]; };
    const auto type = [&](size_t k) { return types[tags[layout.start(row) + places[k]]]; };
    for (size_t first = 0, last = 0; first < places.size(); first = ++last) {
      if (!(role(first) & kBegins)) continue;
      const bool follows_own = first > 0 && role(first - 1) != 0 && type(first - 1) == type(first);
      if ((role(first) & kParts) && !follows_own) continue;
      while (last + 1 < places.size() && (role(last) & kExtends) && (role(last + 1) & kContinues) &&
             type(last + 1) == type(first)) {
        ++last;
      }
      if (!(role(last) & kEnds)) continue;
      const bool before_other = last + 1 < places.size() && type(last + 1) != type(last);
      if (before_other && (role(last) & role(last + 1) & kParts)) continue;
      EXPECT(found < spans.size() && spans[found].start == places[first] &&
             spans[found].end == places[last] + 1 && spans[found].type == type(first));
      ++found;
    }
    EXPECT(splits[row + 1] == static_cast<int64_t>(found));
  }
  EXPECT(spans.size() == found);
}

}  // namespace tf_ops::sequence
