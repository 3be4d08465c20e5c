#include "cc/lib/keyed/slots.h"

#include <algorithm>
#include <utility>

namespace tf_ops::keyed {
namespace {

template <class T>
void Fill(const Slot& slot, int64_t row) {
  T* values = reinterpret_cast<T*>(slot.array.row(row));
  std::fill_n(values, slot.array.row_bytes / sizeof(T), static_cast<T>(slot.start));
}

}  // namespace

void ResetNewRows(const int64_t* rows, int64_t count, const std::vector<Slot>& slots,
                  int8_t* is_new, const Workers& workers) {
  const Buffer<int64_t> fresh(count);
  int64_t size = 0;
  for (int64_t k = 0; k < count; ++k) {
    fresh[size] = rows[k];
    size += is_new[rows[k]] != 0;
  }
  double row_ns = 1;
  for (const Slot& slot : slots) row_ns += 10 + slot.array.row_bytes / 8.0;
  ParallelFor(workers, size, row_ns, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) {
      for (const Slot& slot : slots) {
        const char* coming = slot.array.row(fresh[std::min(k + 8, end - 1)]);
        for (int64_t byte = 0; byte < std::min<int64_t>(slot.array.row_bytes, 512); byte += 64) {
          __builtin_prefetch(coming + byte, /*rw=*/1);
        }
        slot.is_double ? Fill<double>(slot, fresh[k]) : Fill<float>(slot, fresh[k]);
      }
      is_new[fresh[k]] = 0;
    }
  });
}

void ResetAverages(RowBytes table, RowBytes averages, int64_t capacity,
                   const std::vector<Slot>& slots, int8_t* is_new, const Workers& workers) {
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < capacity; ++row) {
    if (is_new[row] == 0) continue;
    rows.push_back(row);
    std::copy_n(table.row(row), table.row_bytes, averages.row(row));
  }
  ResetNewRows(rows.data(), rows.size(), slots, is_new, workers);
}

KeptRows::KeptRows(std::vector<RowBytes> arrays, std::vector<int64_t> rows)
    : arrays_(std::move(arrays)), rows_(std::move(rows)) {
  std::sort(rows_.begin(), rows_.end());
  rows_.erase(std::unique(rows_.begin(), rows_.end()), rows_.end());
  for (const RowBytes array : arrays_) {
    for (const int64_t row : rows_) bytes_.insert(bytes_.end(), array.row(row), array.row(row + 1));
  }
}

KeptRows::~KeptRows() {
  const char* next = bytes_.data();
  for (const RowBytes array : arrays_) {
    for (const int64_t row : rows_) {
      std::copy_n(next, array.row_bytes, array.row(row));
      next += array.row_bytes;
    }
  }
}

}  // namespace tf_ops::keyed
