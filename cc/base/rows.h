#ifndef TF_OPS_BASE_ROWS_H_
#define TF_OPS_BASE_ROWS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cc/base/memory.h"
#include "cc/base/status.h"
#include "cc/base/views.h"

namespace tf_ops {

using Shape = std::vector<int64_t>;

// Formats a shape as in "[2, 3]".
std::string ToString(const Shape& shape);

// The count is a double, because the axes of an empty or sparse array may multiply past int64.
double CountElements(const Shape& shape);

// The coordinates of the element at `position` in a row-major array. Requires that it exists.
Shape Coordinates(const Shape& shape, int64_t position);

// How a flat array of values divides into consecutive rows, dense or ragged. Always consistent:
// the rows cover exactly [0, num_values()).
class Rows {
 public:
  Rows() = default;

  // One row of `length` values for each element of an array shaped `outer`.
  static Status Dense(std::string_view name, Shape outer, int64_t length, Rows* rows);
  // Checks `splits`, which come from outside. `name` is the argument that they belong to.
  static Status Ragged(std::string_view name, Integers splits, int64_t num_values, Rows* rows);
  // Skips the checks, for splits that `lib` has computed itself.
  static Rows Trusted(const Buffer<int64_t>& splits);

  bool is_ragged() const { return splits_.size() > 0; }
  int64_t count() const { return count_; }
  int64_t num_values() const { return start(count_); }
  int64_t start(int64_t row) const { return is_ragged() ? splits_[row] : row * length_; }
  int64_t end(int64_t row) const { return start(row + 1); }
  int64_t length(int64_t row) const { return end(row) - start(row); }
  // The shape of an array with one element for each row.
  const Shape& outer() const { return outer_; }

  // The row that holds a value, and that value's row and place as coordinates.
  int64_t RowOf(int64_t position) const;
  Shape Locate(int64_t position) const;

  // Says where a value is, for an error message to put after the argument's name: "[3, 1]". A
  // sparse or nested ragged tensor is not indexed by row and place. For those, set_values_name
  // names the attribute that holds the flat values, and the result is like ".values[7]".
  // If that name ends in "[..., None]", the user never saw the last axis, and it is left out.
  std::string Where(int64_t position) const;
  // Says where a row is, as in "[3]". The result is empty if the input has no axis of rows.
  std::string WhereRow(int64_t row) const;
  void set_values_name(std::string_view name) { values_name_ = name; }

 private:
  explicit Rows(Integers splits) : splits_(splits), count_(splits.size() - 1), outer_{count_} {}

  Integers splits_;
  int64_t length_ = 0;
  int64_t count_ = 0;
  Shape outer_;
  std::string_view values_name_;
};

// Turns the row lengths in splits[1:] into row splits.
void LengthsToSplits(Buffer<int64_t>& splits);

// The first index in [0, size) at which `reached` is true, or `size`. It must stay true from there.
template <class Predicate>
int64_t FirstWhere(int64_t size, const Predicate& reached) {
  int64_t low = 0;
  while (low < size) {
    const int64_t middle = low + (size - low) / 2;
    if (reached(middle)) {
      size = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

}  // namespace tf_ops

#endif  // TF_OPS_BASE_ROWS_H_
