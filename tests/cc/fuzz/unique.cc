#include "cc/lib/unique/unique.h"

#include <limits>
#include <numeric>

#include "tests/cc/fuzz/floats.h"
#include "tests/cc/fuzz/fuzz.h"

namespace tf_ops::unique {
namespace {

// An array [outer, count, inner], whose elements are drawn from a smaller pool so that they repeat.
class Array {
 public:
  Array(Choices& choices, int64_t outer, int64_t count, int64_t inner) {
    items.outer = outer, items.count = count, items.inner = inner;
    const int64_t size = outer * count * inner;
    const int64_t pool = choices.Between(1, choices.Coin() ? 3 : size + 1);
    const std::vector<int64_t> picks = Drawn(size, [&] { return choices.Below(pool); });
    const int64_t kind = choices.Below(3);
    (this->*(kind == 0   ? &Array::DrawTexts
             : kind == 1 ? &Array::DrawIntegers
                         : &Array::DrawFloats))(choices, pool, picks);
  }

  int64_t Position(int64_t block, int64_t item, int64_t i) const {
    return (block * items.count + item) * items.inner + i;
  }
  std::string_view BytesAt(int64_t i) const {
    if (items.strings) return {texts_[i].data(), texts_[i].size()};
    return {bytes_.data() + i * items.number_bytes, static_cast<size_t>(items.number_bytes)};
  }

  // For each of the items [begin, end), the first of them that equals it.
  std::vector<int64_t> Leaders(int64_t begin, int64_t end) const {
    std::vector<int64_t> order(end - begin), leaders(end - begin);
    std::iota(order.begin(), order.end(), begin);
    std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      const int sign = Compare(a, b);
      return sign != 0 ? sign < 0 : a < b;
    });
    for (size_t k = 0, first = 0; k < order.size(); ++k) {
      if (Compare(order[first], order[k]) != 0) first = k;
      leaders[order[k] - begin] = order[first];
    }
    return leaders;
  }

  Items items;

 private:
  void DrawTexts(Choices& choices, int64_t pool, const std::vector<int64_t>& picks) {
    std::vector<Text> texts(pool);
    for (int64_t i = 0; i < pool; ++i) {
      const bool is_twin = i > 0 && !texts[i - 1].empty() && choices.Coin();
      texts[i] = is_twin ? texts[i - 1] : DrawText(choices);
      if (is_twin) texts[i][choices.Below(texts[i].size())] ^= 1;
    }
    for (const int64_t pick : picks) texts_.push_back(texts[pick]);
    items.strings = Strings(texts_.data());
  }

  void DrawIntegers(Choices& choices, int64_t pool, const std::vector<int64_t>& picks) {
    const int width = choices.Pick({1, 2, 4, 8});
    const int shift = choices.Below(8 * width);
    const std::vector<uint64_t> integers = Drawn(pool, [&]() -> uint64_t {
      return choices.OneIn(4) ? choices.Extreme() : choices.Bits(3) << shift;
    });
    Store(width, picks, [&](int64_t pick) { return &integers[pick]; });
  }

  void DrawFloats(Choices& choices, int64_t pool, const std::vector<int64_t>& picks) {
    const auto type = static_cast<FloatType>(choices.Below(4));
    const Floats floats(choices, type, pool, choices.Coin() ? Range::kSpecial : Range::kWild);
    const int width = floats.width();
    Store(width, picks,
          [&](int64_t pick) { return static_cast<const char*>(floats.data()) + pick * width; });
    for (const int64_t pick : picks) values_.push_back(floats[pick]);
    items.infinity_bits = InfinityBits(type);
  }

  template <class AddressOf>
  void Store(int width, const std::vector<int64_t>& picks, const AddressOf& address_of) {
    bytes_.resize(picks.size() * width);
    for (size_t i = 0; i < picks.size(); ++i)
      std::memcpy(&bytes_[i * width], address_of(picks[i]), width);
    items.numbers = bytes_.data(), items.number_bytes = width;
  }

  // A total order, in which NaNs come last and differ by their position.
  int CompareElements(int64_t i, int64_t j) const {
    if (values_.empty()) return BytesAt(i).compare(BytesAt(j));
    const auto key = [&](int64_t at) {
      return std::isnan(values_[at]) ? std::pair(at, 0.0) : std::pair(int64_t{-1}, values_[at]);
    };
    return (key(i) > key(j)) - (key(i) < key(j));
  }

  int Compare(int64_t a, int64_t b) const {
    for (int64_t block = 0; block < items.outer; ++block) {
      for (int64_t i = 0; i < items.inner; ++i) {
        if (const int sign = CompareElements(Position(block, a, i), Position(block, b, i)))
          return sign;
      }
    }
    return 0;
  }

  std::vector<Text> texts_;
  std::vector<char> bytes_;
  std::vector<double> values_;  // Of floats.
};

void CheckGather(const Array& x, const Buffer<int64_t>& picks, const Workers& workers) {
  const Items& items = x.items;
  const size_t size = items.outer * picks.size() * items.inner, width = items.number_bytes;
  std::vector<std::string> texts(items.strings ? size : 0);
  std::vector<char> bytes(size * width);
  if (items.strings) {
    GatherStrings(items, picks, WriterOf(texts), workers);
  } else {
    GatherNumbers(items, picks, bytes.data(), workers);
  }
  for (size_t k = 0; k < size; ++k) {
    const int64_t run = k / items.inner;
    const int64_t from = x.Position(run / picks.size(), picks[run % picks.size()], k % items.inner);
    const std::string_view element =
        items.strings ? std::string_view(texts[k]) : std::string_view(&bytes[k * width], width);
    EXPECT(element == x.BytesAt(from));
  }
}

template <class Index>
void CheckCounts(Choices& choices, const std::vector<Index>& inverse, int64_t distinct,
                 const Workers& workers) {
  const bool has_amounts = choices.Coin(), may_overflow = choices.OneIn(4);
  const IntegerArray amounts(
      choices, Drawn(inverse.size(), [&]() -> int64_t {
        return !has_amounts ? 1 : may_overflow ? choices.Extreme() : choices.Between(-2, 9);
      }));
  std::vector<__int128_t> totals(distinct);
  for (size_t i = 0; i < inverse.size(); ++i) totals[inverse[i]] += amounts[i];
  const auto fits = [](__int128_t total) { return total == static_cast<Index>(total); };
  const Integers view = amounts.view();
  std::vector<Index> counts(distinct);
  const Status status = CountItems(inverse.data(), inverse.size(), has_amounts ? &view : nullptr,
                                   distinct, counts.data(), workers);
  EXPECT(status.ok() == std::all_of(totals.begin(), totals.end(), fits));
  EXPECT(!status.ok() || std::equal(counts.begin(), counts.end(), totals.begin()));
}

template <class Index>
void CheckWhole(Choices& choices, const Workers& workers) {
  const bool sliced = choices.OneIn(3);
  const int64_t outer = sliced ? choices.Between(1, 3) : 1,
                inner = sliced ? choices.Size(3, 20) : 1;
  // Past 65,536 items, another algorithm takes over.
  const bool large = !sliced && choices.Rarely(20'000);
  const int64_t count =
      large ? choices.Between(65'000, 100'000) : choices.Size(10, sliced ? 30 : 300);
  const Array x(choices, outer, count, inner);

  std::vector<Index> inverse(count, -1);
  Buffer<int64_t> firsts;
  EXPECT(Unique(x.items, inverse.data(), &firsts, workers).ok());
  const std::vector<int64_t> leaders = x.Leaders(0, count);
  std::vector<Index> numbers(count);
  std::vector<int64_t> expected;
  for (int64_t i = 0; i < count; ++i) {
    numbers[i] = leaders[i] == i ? expected.size() : numbers[leaders[i]];
    if (leaders[i] == i) expected.push_back(i);
  }
  EXPECT(inverse == numbers);
  EXPECT(
      std::equal(expected.begin(), expected.end(), firsts.data(), firsts.data() + firsts.size()));
  CheckGather(x, firsts, workers);
  CheckCounts(choices, numbers, expected.size(), workers);
}

void CheckPerRow(Choices& choices, const Workers& workers) {
  const int64_t rows = choices.Below(5);
  const Layout layout(choices, rows, choices.Size(5, 80));
  const Array x(choices, 1, layout.size, 1);
  RowUniques uniques;
  EXPECT(UniquePerRow(x.items, layout.rows, &uniques, workers).ok());
  int64_t k = 0;
  for (int64_t row = 0; row < rows; ++row) {
    EXPECT(uniques.splits[row] == k);
    const std::vector<int64_t> leaders = x.Leaders(layout.start(row), layout.end(row));
    for (int64_t i = layout.start(row); i < layout.end(row); ++i) {
      if (leaders[i - layout.start(row)] != i) continue;
      EXPECT(k < uniques.firsts.size() && uniques.firsts[k] == i &&
             uniques.counts[k] == std::count(leaders.begin(), leaders.end(), i));
      ++k;
    }
  }
  EXPECT(uniques.splits[rows] == k && uniques.firsts.size() == k);
}

}  // namespace

void CheckCall(Choices& choices, const Workers& workers) {
  choices.Pick({CheckWhole<int32_t>, CheckWhole<int64_t>, CheckPerRow})(choices, workers);
}

}  // namespace tf_ops::unique

void tf_ops::CheckFamily(Choices& choices, const Workers& workers) {
  unique::CheckCall(choices, workers);
}
