// The arrays of a keyed table, and the rules of editor.h carried out on them key by key.
#ifndef TF_OPS_TESTS_CC_FUZZ_KEYED_REFERENCE_H_
#define TF_OPS_TESTS_CC_FUZZ_KEYED_REFERENCE_H_

#include <map>
#include <optional>
#include <vector>

#include "cc/base/partition.h"
#include "cc/lib/keyed/editor.h"
#include "tests/cc/fuzz/floats.h"

namespace tf_ops::keyed {

using Numbers = std::vector<int64_t>;

inline RowBytes RowsOf(Floats& values, int64_t dim) {
  return {static_cast<char*>(values.data()), dim * values.width()};
}

inline bool SameBits(const Floats& a, const Floats& b) {
  return a.size() == 0 || std::memcmp(a.data(), b.data(), a.size() * a.width()) == 0;
}

// All that a table stores, but for its counts.
struct Arrays {
  Arrays(int64_t capacity, FloatType type, int64_t dim)
      : capacity(capacity),
        dim(dim),
        keys(capacity),
        last_used(capacity, kNeverUsed),
        is_new(capacity),
        values(type, capacity * dim) {
    counters.row_of_zero = kNoRow;
  }

  State state() { return {capacity, keys.data(), last_used.data(), is_new.data(), &counters}; }
  RowBytes table() { return RowsOf(values, dim); }
  bool IsHeld(int64_t row) const { return keys[row] != 0 || row == counters.row_of_zero; }

  std::map<int64_t, int64_t> RowOfEachKey() const {
    std::map<int64_t, int64_t> rows;
    for (int64_t row = 0; row < capacity; ++row) {
      if (IsHeld(row)) rows[keys[row]] = row;
    }
    return rows;
  }

  // Whether a table can have had these keys.
  bool HasValidKeys() const {
    const int64_t zero = counters.row_of_zero;
    if (zero < kNoRow || zero >= capacity || (zero != kNoRow && keys[zero] != 0)) return false;
    Numbers held;
    held.reserve(capacity);
    for (int64_t row = 0; row < capacity; ++row) {
      if (IsHeld(row)) held.push_back(keys[row]);
    }
    std::sort(held.begin(), held.end());
    return std::adjacent_find(held.begin(), held.end()) == held.end() &&
           static_cast<int64_t>(held.size()) == counters.size;
  }

  // Whether a table can have had these steps and totals.
  bool HasValidSteps() const {
    const Counters& c = counters;
    const auto [least, most] = std::minmax({c.admitted, c.evicted, c.refused, c.steps});
    bool is_valid = least >= 0 && most <= INT64_MAX / 2;
    for (int64_t row = 0; row < capacity && is_valid; ++row) {
      const int64_t step = last_used[row];
      is_valid = (step >= 0 && step <= c.steps) || (step == kNeverUsed && !IsHeld(row)) ||
                 (step == c.steps + 1 && c.is_step_running);
    }
    return is_valid;
  }

  int64_t capacity, dim;
  Numbers keys, last_used;
  std::vector<int8_t> is_new;
  Counters counters{};
  Floats values;
};

// The counters of counts.h, each as a number of its own.
class PlainCounts {
 public:
  explicit PlainCounts(const Counts& shape) : shape_(shape), counters_(shape.blocks * 64) {}

  bool IsDueAfter(int64_t key, int64_t occurrences) {
    if (shape_.min_count == 1) return true;
    const uint64_t hash = Mix(key), one = uint64_t{1} << 32;
    const uint64_t block = hash / one * shape_.num_shards % one * shape_.blocks / one;
    const auto counter = [&](int c) -> int64_t& {
      return counters_[block * 64 + (hash >> 6 * c) % 64];
    };
    const int64_t total = std::min({counter(0), counter(1), counter(2)}) + occurrences;
    EXPECT(total >= std::min(exact_[key] += occurrences, shape_.min_count) || occurrences == 0);
    for (int c = 0; c < 3; ++c) {
      counter(c) = std::max(counter(c), std::min(total, shape_.min_count - 1));
    }
    return total >= shape_.min_count;
  }

  std::vector<uint64_t> Words() const {
    const int bits = BitWidth(shape_.min_count - 1);
    std::vector<uint64_t> words(shape_.blocks * bits);
    for (size_t i = 0; i < counters_.size(); ++i) {
      for (uint64_t b = 0, rest = counters_[i]; rest != 0; ++b, rest /= 2) {
        words[i / 64 * bits + b] |= rest % 2 << i % 64;
      }
    }
    return words;
  }

 private:
  const Counts shape_;
  Numbers counters_;
  std::map<int64_t, int64_t> exact_;  // No count may fall below these.
};

class Reference : public Arrays {
 public:
  Reference(const Arrays& start, const Counts& shape)
      : Arrays(start), counts(shape), row_of_(RowOfEachKey()) {}

  int64_t RowOf(int64_t key, std::optional<int64_t> padding = {}) const {
    const auto found = row_of_.find(key);
    return found == row_of_.end() || key == padding ? kNoRow : found->second;
  }

  void EndStep() {
    ++counters.steps;
    counters.is_step_running = 0;
    for (int64_t row = 0; row < capacity; ++row) {
      if (!IsHeld(row)) last_used[row] = kNeverUsed;
    }
  }

  void Admit(const Batch& batch, const int64_t* occurrences, FirstRows first) {
    counters.is_step_running = 1;
    std::map<int64_t, int64_t> totals;
    for (int64_t i = 0; i < batch.size && !occurrences; ++i) ++totals[batch.keys[i]];
    for (int64_t i = 0; i < batch.size && occurrences; ++i) {
      totals[batch.keys[i]] += std::clamp<int64_t>(occurrences[i], 0, INT32_MAX);
    }
    first.table = values.data();
    for (const int64_t key : UseHeldKeys(batch)) {
      if (!counts.IsDueAfter(key, totals[key])) continue;
      // A row that is drawn alone shows that its batch has no part in it.
      const int64_t row = GiveRow(key);
      if (row != kNoRow) DrawRows(first, counters.seed, &key, &row, 1, BackwardWorkers(1));
    }
  }

  int64_t Assign(const Batch& batch, RowBytes vectors) {
    const Numbers before = last_used;
    const int64_t refused = counters.refused;
    for (const int64_t key : UseHeldKeys(batch)) GiveRow(key);
    for (int64_t i = 0; i < batch.size; ++i) {
      const int64_t row = RowOf(batch.keys[i], batch.padding);
      if (row == kNoRow) continue;
      std::copy_n(vectors.row(i), vectors.row_bytes, table().row(row));
      if (before[row] != now()) last_used[row] = counters.steps;
    }
    return counters.refused - refused;
  }

  int64_t Remove(const Batch& batch) {
    const int64_t size = counters.size;
    for (int64_t i = 0; i < batch.size; ++i) {
      if (const int64_t row = RowOf(batch.keys[i], batch.padding); row != kNoRow) Release(row);
    }
    return size - counters.size;
  }

  int64_t Expire(int64_t max_age) {
    const int64_t size = counters.size;
    for (int64_t row = 0; row < capacity; ++row) {
      if (IsHeld(row) && counters.steps - last_used[row] >= max_age) Release(row);
    }
    return size - counters.size;
  }

  PlainCounts counts;

 private:
  int64_t now() const { return counters.steps + 1; }

  // Returns the other keys, each once, in order of first occurrence.
  Numbers UseHeldKeys(const Batch& batch) {
    Numbers missing;
    missing.reserve(batch.size);
    for (int64_t i = 0; i < batch.size; ++i) {
      const int64_t key = batch.keys[i], row = RowOf(key);
      if (key == batch.padding) continue;
      if (row != kNoRow) {
        last_used[row] = now();
      } else if (std::find(missing.begin(), missing.end(), key) == missing.end()) {
        missing.push_back(key);
      }
    }
    return missing;
  }

  int64_t GiveRow(int64_t key) {
    const int64_t row = std::min_element(last_used.begin(), last_used.end()) - last_used.begin();
    if (last_used[row] == now()) {
      ++counters.refused;
      return kNoRow;
    }
    if (IsHeld(row)) ++counters.evicted, Vacate(row);
    keys[row] = key, last_used[row] = now(), is_new[row] = 1, row_of_[key] = row;
    if (key == 0) counters.row_of_zero = row;
    ++counters.size, ++counters.admitted;
    return row;
  }

  void Vacate(int64_t row) {
    if (keys[row] == 0) counters.row_of_zero = kNoRow;
    row_of_.erase(std::exchange(keys[row], 0));
    --counters.size;
  }

  void Release(int64_t row) {
    Vacate(row);
    std::fill_n(table().row(row), table().row_bytes, 0);
    if (last_used[row] != now()) last_used[row] = kNeverUsed;
  }

  std::map<int64_t, int64_t> row_of_;
};

// Each of these checks one part alone.
void CheckOldestRows(Choices& choices, const Workers& workers);
void CheckFirstRows(Choices& choices, const Workers& workers);
void CheckSlots(Choices& choices, const Workers& workers);

}  // namespace tf_ops::keyed

#endif  // TF_OPS_TESTS_CC_FUZZ_KEYED_REFERENCE_H_
