#ifndef TF_OPS_LIB_SEQUENCE_SEQUENCES_H_
#define TF_OPS_LIB_SEQUENCE_SEQUENCES_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "cc/base/memory.h"
#include "cc/base/rows.h"
#include "cc/base/status.h"
#include "cc/base/views.h"

namespace tf_ops::sequence {

// Which steps of a batch count. Those of one row are linked as neighbours, across any holes.
struct Sequences {
  Rows rows;
  std::optional<Integers> lengths;  // One for each row: the steps after it do not count.
  const Flag* mask = nullptr;       // One for each step.

  // Must pass before the methods below are used. Errors call the lengths `name`.
  Status CheckLengths(std::string_view name) const;

  // The row splits of the steps that count.
  Buffer<int64_t> KeptSplits() const;

  // Writes the positions of a row's steps that count, of which there are `count`.
  void KeptSteps(int64_t row, int64_t count, int64_t* steps) const;

 private:
  int64_t Length(int64_t row) const { return lengths ? (*lengths)[row] : rows.length(row); }
};

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_SEQUENCES_H_
