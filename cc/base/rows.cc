#include "cc/base/rows.h"

#include <numeric>
#include <utility>

#include "cc/base/limits.h"

namespace tf_ops {

std::string ToString(const Shape& shape) {
  std::string text = "[";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    text += (axis ? ", " : "") + std::to_string(shape[axis]);
  }
  return text + "]";
}

double CountElements(const Shape& shape) {
  double count = 1;
  for (int64_t size : shape) count = size == 0 ? 0 : count * size;  // Zero even after infinity.
  return count;
}

Shape Coordinates(const Shape& shape, int64_t position) {
  Shape coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return coordinates;
}

Status Rows::Dense(std::string_view name, Shape outer, int64_t length, Rows* rows) {
  const double count = CountElements(outer);
  if (length == 0) TF_OPS_TRY(CheckEmptyRows(name, count));
  *rows = Rows();
  rows->count_ = static_cast<int64_t>(count);
  rows->length_ = length;
  rows->outer_ = std::move(outer);
  return {};
}

Status Rows::Ragged(std::string_view name, Integers splits, int64_t num_values, Rows* rows) {
  if (splits.size() == 0) {
    return InvalidArgument(name, ".row_splits is empty; it must start with 0");
  }
  if (splits[0] != 0) return InvalidArgument(name, ".row_splits[0] = ", splits[0], " must be 0");
  const int64_t last = splits.size() - 1;
  // This pass has no branch, so it is vectorized. Only a fault needs the search below.
  uint64_t signs = 0;
  for (int64_t i = 1; i <= last; ++i) {
    signs |= splits[i] | (static_cast<uint64_t>(splits[i]) - splits[i - 1]);
  }
  for (int64_t i = 1; signs >> 63 && i <= last; ++i) {
    if (splits[i] < splits[i - 1]) {
      return InvalidArgument(name, ".row_splits[", i, "] = ", splits[i],
                             " is less than the split before it, ", splits[i - 1]);
    }
  }
  if (splits[last] != num_values) {
    return InvalidArgument(name, ".row_splits[", last, "] = ", splits[last],
                           " must be the number of values, ", num_values);
  }
  *rows = Rows(splits);
  return {};
}

Rows Rows::Trusted(const Buffer<int64_t>& splits) {
  return Rows(Integers(splits.data(), splits.size()));
}

int64_t Rows::RowOf(int64_t position) const {
  return FirstWhere(count_, [&](int64_t row) { return end(row) > position; });
}

Shape Rows::Locate(int64_t position) const {
  const int64_t row = RowOf(position);
  Shape coordinates = Coordinates(outer_, row);
  coordinates.push_back(position - start(row));
  return coordinates;
}

std::string Rows::Where(int64_t position) const {
  const std::string_view name = values_name_.substr(0, values_name_.find("[..., None]"));
  Shape place = is_ragged() && !name.empty() ? Shape{position} : Locate(position);
  if (name != values_name_) place.pop_back();
  return Concat(name.empty() ? "" : ".", name, place.empty() ? "" : ToString(place));
}

std::string Rows::WhereRow(int64_t row) const {
  if (!values_name_.empty()) return Concat(" (row ", row, " when flattened)");
  return outer_.empty() ? "" : ToString(Coordinates(outer_, row));
}

void LengthsToSplits(Buffer<int64_t>& splits) {
  splits[0] = 0;
  std::partial_sum(splits.data(), splits.data() + splits.size(), splits.data());
}

}  // namespace tf_ops
