// What an optimizer's step on a keyed table does before and after the ordinary update.
#ifndef TF_OPS_LIB_KEYED_SLOTS_H_
#define TF_OPS_LIB_KEYED_SLOTS_H_

#include <cstdint>
#include <vector>

#include "cc/base/memory.h"
#include "cc/base/parallel.h"
#include "cc/lib/keyed/editor.h"

namespace tf_ops::keyed {

struct Slot {
  RowBytes array;
  bool is_double;  // Otherwise it holds floats.
  double start;    // Each value of a fresh row.
};

// For each of some distinct rows that is new, starts its slots afresh and clears `is_new`.
void ResetNewRows(const int64_t* rows, int64_t count, const std::vector<Slot>& slots,
                  int8_t* is_new, const Workers& workers);

// Restarts the moving average of every new row at the row's value. An average changes in all rows
// at every step, so unlike a slot it cannot wait for a gradient. The slots are reset with it.
void ResetAverages(RowBytes table, RowBytes averages, int64_t capacity,
                   const std::vector<Slot>& slots, int8_t* is_new, const Workers& workers);

// Puts some rows of several arrays back as they were when it is destroyed, also after an exception.
// A late gradient is rare, so it is applied with the rest and then undone, all under one lock, and
// the update's loop need not know of it.
class KeptRows {
 public:
  KeptRows(std::vector<RowBytes> arrays, std::vector<int64_t> rows);
  KeptRows(const KeptRows&) = delete;
  ~KeptRows();

 private:
  std::vector<RowBytes> arrays_;
  std::vector<int64_t> rows_;
  std::vector<char> bytes_;
};

}  // namespace tf_ops::keyed

#endif  // TF_OPS_LIB_KEYED_SLOTS_H_
