#include "cc/lib/cross/cross.h"

#include "cc/base/limits.h"
#include "tests/cc/fuzz/fuzz.h"

namespace tf_ops::cross {
namespace {

uint64_t Fingerprint(std::string_view text) { return std::hash<std::string_view>()(text); }

// TensorFlow's FingerprintCat64, in one piece.
uint64_t Chain(uint64_t chain, uint64_t value) {
  constexpr uint64_t kOdd = 0xc6a4a7935bd1e995;
  const auto stir = [](uint64_t x) { return x * kOdd ^ x * kOdd >> 47; };
  return stir(stir(chain ^ kOdd ^ stir(value) * kOdd));
}

struct Feature {
  Feature(Choices& choices, int64_t rows, int64_t longest)
      : layout(choices, rows, longest), has_texts(choices.Coin()) {
    const auto integer = [&] {
      return choices.Coin() ? choices.Extreme() : choices.Between(-9, 99);
    };
    if (has_texts) {
      texts = Drawn(layout.size, [&] { return DrawText(choices); });
    } else {
      integers = IntegerArray(choices, Drawn(layout.size, integer));
    }
  }

  Column column() const {
    return {layout.rows, integers.view(), has_texts ? Strings(texts.data()) : Strings()};
  }
  std::string TextAt(int64_t i) const {
    return has_texts ? ToString(texts[i]) : std::to_string(integers[i]);
  }
  uint64_t BitsAt(int64_t i) const {
    return has_texts ? Fingerprint({texts[i].data(), texts[i].size()}) : integers[i];
  }

  Layout layout;
  bool has_texts;
  std::vector<Text> texts;
  IntegerArray integers;
};

// Appends each cross of a row: `start`, extended by a value of each feature from `c` on.
template <class Value, class Extend>
void Enumerate(const std::vector<Feature>& features, int64_t row, size_t c, const Value& start,
               const Extend& extend, std::vector<Value>* out) {
  if (c == features.size()) return out->push_back(start);
  const auto is_empty = [&](const Feature& feature) { return feature.layout.length(row) == 0; };
  if (c == 0 && std::any_of(features.begin(), features.end(), is_empty)) return;
  for (int64_t i = features[c].layout.start(row); i < features[c].layout.end(row); ++i) {
    Enumerate(features, row, c + 1, extend(start, c, i), extend, out);
  }
}

void CheckHashed(Choices& choices, const std::vector<Feature>& features, const Columns& columns,
                 const Rows& crosses, const Workers& workers) {
  const uint64_t key = choices.Bits();
  const int64_t buckets = choices.Coin() ? choices.Below(256) : choices.Extreme() & INT64_MAX;
  std::vector<uint64_t> chains;
  const auto extend = [&](uint64_t x, size_t c, int64_t i) {
    return Chain(x, features[c].BitsAt(i));
  };
  for (int64_t row = 0; row < crosses.count(); ++row)
    Enumerate(features, row, 0, key, extend, &chains);
  std::vector<int64_t> ids(chains.size(), -1);
  HashCrosses(columns, crosses, {key, buckets, Fingerprint}, ids.data(), workers);
  for (size_t i = 0; i < ids.size(); ++i) {
    EXPECT(static_cast<uint64_t>(ids[i]) == chains[i] % (buckets ? buckets : INT64_MAX));
  }
}

void CheckJoined(Choices& choices, const std::vector<Feature>& features, const Columns& columns,
                 const Rows& crosses, const Workers& workers) {
  const bool is_long = crosses.num_values() < 20 && choices.Rarely(100);
  const Text between = is_long ? Text(choices.Below(9000), '-') : DrawText(choices);
  const std::string_view separator(between.data(), between.size());
  std::vector<std::string> expected, joined(crosses.num_values());
  const auto extend = [&](std::string text, size_t c, int64_t i) {
    return text.append(c > 0 ? separator : "").append(features[c].TextAt(i));
  };
  for (int64_t row = 0; row < crosses.count(); ++row) {
    Enumerate(features, row, 0, std::string(), extend, &expected);
  }
  JoinCrosses(columns, crosses, separator, WriterOf(joined), workers);
  EXPECT(joined == expected);
  double bytes = 0;
  for (const std::string& text : expected) bytes += text.size();
  const double most = 20.0 * columns.size() * expected.size() + bytes;
  const double estimate = JoinedBytes(columns, crosses, separator, workers);
  EXPECT(bytes <= estimate && estimate <= most);
}

}  // namespace

void CheckCall(Choices& choices, const Workers& workers) {
  const bool large = choices.Rarely(300);
  most_crosses.value = large ? 5000 : choices.Pick({8, 200});
  const int64_t rows = choices.Size(3, 12);
  std::vector<Feature> features;
  for (int64_t count = choices.Between(1, choices.Rarely(50) ? 30 : 3); count > 0; --count) {
    const int64_t longest = large ? choices.Below(40) : choices.Size(3, 20);
    features.emplace_back(choices, rows + choices.OneIn(64), longest);
  }
  Columns columns;
  bool same_rows = true;
  for (const Feature& feature : features) {
    columns.push_back(feature.column());
    same_rows &= feature.layout.count == features[0].layout.count;
  }
  std::vector<double> ends = {0};
  for (int64_t row = 0; same_rows && row < features[0].layout.count; ++row) {
    double count = 1;
    for (const Feature& feature : features) count *= feature.layout.length(row);
    ends.push_back(ends.back() + count);
  }

  Buffer<int64_t> splits;
  const int code = !same_rows                         ? Status::kInvalidArgument
                   : ends.back() > most_crosses.value ? Status::kResourceExhausted
                                                      : Status::kOk;
  EXPECT(CountCrosses(columns, &splits, workers).code() == code);
  if (code != Status::kOk) return;
  EXPECT(std::equal(ends.begin(), ends.end(), splits.data(), splits.data() + splits.size()));
  (choices.Coin() ? CheckHashed : CheckJoined)(choices, features, columns, Rows::Trusted(splits),
                                               workers);
}

}  // namespace tf_ops::cross

void tf_ops::CheckFamily(Choices& choices, const Workers& workers) {
  cross::CheckCall(choices, workers);
}
