#include "cc/base/limits.h"
#include "cc/lib/layout/sparse.h"
#include "tests/cc/fuzz/fuzz.h"

namespace tf_ops::layout {
namespace {

void MaybeCorrupt(Choices& choices, std::vector<int64_t>& values) {
  while (!values.empty() && choices.OneIn(4)) {
    int64_t& value = values[choices.Below(values.size())];
    value = choices.Coin() ? choices.Extreme() : choices.Between(-1, 9);
  }
}

void CheckRowSplits(Choices& choices, const Workers& workers) {
  int64_t end = 0;
  std::vector<int64_t> splits =
      Drawn(choices.Size(8, 200), [&] { return std::exchange(end, end + choices.Below(4)); });
  const int64_t size = splits.empty() ? 0 : splits.back() + choices.OneIn(16);
  MaybeCorrupt(choices, splits);
  const IntegerArray stored(choices, splits);
  Rows rows;
  const bool valid = !splits.empty() && splits[0] == 0 && splits.back() == size &&
                     std::is_sorted(splits.begin(), splits.end());
  EXPECT(Rows::Ragged("x", stored.view(), size, &rows).ok() == valid);
  if (!valid) return;

  std::vector<int64_t> indices(2 * size, -1);
  int64_t longest = 0;
  const int64_t width = RowsToSparse(rows, indices.data(), workers);
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    longest = std::max(longest, splits[row + 1] - splits[row]);
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      EXPECT(indices[2 * i] == static_cast<int64_t>(row) && indices[2 * i + 1] == i - splits[row]);
      EXPECT(rows.RowOf(i) == indices[2 * i]);
    }
  }
  EXPECT(width == longest);
}

// In row order, and in any order within a row.
std::vector<int64_t> DrawIndices(Choices& choices, const Shape& shape) {
  std::vector<std::vector<int64_t>> entries = Drawn(choices.Size(8, 100), [&] {
    size_t axis = 0;
    return Drawn(shape.size(), [&] { return choices.Below(std::max<int64_t>(shape[axis++], 1)); });
  });
  std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
    return std::lexicographical_compare(a.begin(), a.end() - 1, b.begin(), b.end() - 1);
  });
  std::vector<int64_t> indices(entries.size() * shape.size());
  auto next = indices.begin();
  for (const auto& entry : entries) next = std::copy(entry.begin(), entry.end(), next);
  return indices;
}

void CheckSparse(Choices& choices, const Workers& workers) {
  Shape shape = Drawn(choices.Between(1, 4), [&] { return choices.Between(0, 6); });
  std::vector<int64_t> indices = DrawIndices(choices, shape);
  MaybeCorrupt(choices, choices.OneIn(4) ? shape : indices);
  const int64_t rank = shape.size(), size = indices.size() / rank;
  most_empty_rows.value = choices.Pick({3, 1000});

  long double product = 1;
  for (int64_t axis = 0; axis + 1 < rank; ++axis) product *= shape[axis];
  const bool countable =
      *std::min_element(shape.begin(), shape.end()) >= 0 && product - size <= most_empty_rows.value;
  int64_t rows = -1;
  EXPECT(CountSparseRows("x", shape, size, &rows).ok() == countable);
  if (!countable) return;
  EXPECT(rows == product);

  std::vector<int64_t> expected(rows + 1), splits(rows + 1, -1);
  bool valid = true;
  for (int64_t i = 0, previous = 0; valid && i < size; ++i) {
    const int64_t* index = &indices[i * rank];
    for (int64_t axis = 0; axis < rank; ++axis)
      valid &= 0 <= index[axis] && index[axis] < shape[axis];
    int64_t row = 0;
    for (int64_t axis = 0; valid && axis + 1 < rank; ++axis) row = row * shape[axis] + index[axis];
    valid &= row >= std::exchange(previous, row);
    if (valid) ++expected[row + 1];
  }
  for (int64_t row = 0; row < rows; ++row) expected[row + 1] += expected[row];
  const Status status =
      SparseToSplits("x", indices.data(), size, shape, rows, splits.data(), workers);
  EXPECT(status.ok() == valid);
  EXPECT(!valid || splits == expected);
}

}  // namespace

void CheckCall(Choices& choices, const Workers& workers) {
  (choices.OneIn(3) ? CheckRowSplits : CheckSparse)(choices, workers);
}

}  // namespace tf_ops::layout

void tf_ops::CheckFamily(Choices& choices, const Workers& workers) {
  layout::CheckCall(choices, workers);
}
