// The arrays that families have in common. Each has an allocation of its exact size, so that
// AddressSanitizer sees a read past its end.
#ifndef TF_OPS_TESTS_CC_FUZZ_ARRAYS_H_
#define TF_OPS_TESTS_CC_FUZZ_ARRAYS_H_

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "cc/base/rows.h"
#include "cc/base/string_writer.h"
#include "tests/cc/fuzz/choices.h"
#include "tests/cc/testing.h"

namespace tf_ops {

// `size` results of draw().
template <class Draw>
auto Drawn(int64_t size, const Draw& draw) {
  std::vector<decltype(draw())> values(size);
  for (auto& value : values) value = draw();
  return values;
}

// Integers that are stored at random as int32 or int64, if they fit in both.
class IntegerArray {
 public:
  IntegerArray() = default;
  IntegerArray(Choices& choices, const std::vector<int64_t>& values) : wide_(values) {
    const auto fits = [](int64_t x) { return x == static_cast<int32_t>(x); };
    is_narrow_ = choices.Coin() && std::all_of(values.begin(), values.end(), fits);
    if (is_narrow_) narrow_.assign(values.begin(), values.end());
  }

  int64_t size() const { return wide_.size(); }
  int64_t operator[](int64_t i) const { return wide_[i]; }
  Integers view() const {
    return is_narrow_ ? Integers(narrow_.data(), size()) : Integers(wide_.data(), size());
  }

 private:
  std::vector<int64_t> wide_;
  std::vector<int32_t> narrow_;
  bool is_narrow_ = false;
};

// Rows of the given lengths. If those are all the same, they may be dense.
struct Layout {
  Layout(Choices& choices, const std::vector<int64_t>& lengths) : count(lengths.size()) {
    std::vector<int64_t> ends(count + 1);
    for (int64_t row = 0; row < count; ++row) ends[row + 1] = ends[row] + lengths[row];
    splits = IntegerArray(choices, ends);
    size = ends.back();
    const int64_t length = count > 0 ? lengths[0] : 0;
    if (std::count(lengths.begin(), lengths.end(), length) == count && choices.Coin()) {
      rows = DenseRows(count, length);
    } else {
      EXPECT(Rows::Ragged("rows", splits.view(), size, &rows).ok());
    }
  }
  Layout(Choices& choices, int64_t count, int64_t longest)
      : Layout(choices, choices.OneIn(3) ? std::vector<int64_t>(count, longest) : Drawn(count, [&] {
                 return choices.Between(0, longest);
               })) {}
  Layout(Layout&&) = default;  // A copy would view the splits of the original.

  int64_t start(int64_t row) const { return splits[row]; }
  int64_t end(int64_t row) const { return splits[row + 1]; }
  int64_t length(int64_t row) const { return end(row) - start(row); }

  int64_t count, size;
  IntegerArray splits;
  Rows rows;
};

// Unlike std::string, this has no room after its last byte.
using Text = std::vector<char>;

inline std::string ToString(const Text& text) { return {text.begin(), text.end()}; }

inline Text DrawText(Choices& choices) {
  const int letters = choices.Pick({0, 1, 255});
  return Drawn(choices.Size(9, 70), [&]() -> char { return choices.Bits(1) & letters; });
}

// This writer reads the last byte that the kernels' writer may, so AddressSanitizer checks it.
inline StringWriter WriterOf(std::vector<std::string>& strings) {
  const auto copy = [](void* array, int64_t first, const std::string_view* texts, int64_t count,
                       const char* readable_end) {
    for (int64_t k = 0; k < count; ++k) {
      std::string& string = static_cast<std::string*>(array)[first + k];
      EXPECT(string.empty());
      if (readable_end != nullptr && texts[k].data() < readable_end) {
        [[maybe_unused]] const volatile char last = readable_end[-1];
      }
      string = texts[k];
    }
  };
  return StringWriter(strings.data(), copy);
}

// Returns whether the two are within `tolerance`, or are the same infinity, or are both NaN.
inline bool Within(double actual, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  return std::isinf(expected) ? actual == expected : std::abs(actual - expected) <= tolerance;
}

}  // namespace tf_ops

#endif  // TF_OPS_TESTS_CC_FUZZ_ARRAYS_H_
