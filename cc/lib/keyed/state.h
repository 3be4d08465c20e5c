// What a keyed table stores beside its rows. docs/keyed-tables.md promises this format.
//
// No hash table is among it. The index and the order of eviction are derived from these arrays, so
// no result depends on how they are laid out, and their hash can be secret.
#ifndef TF_OPS_LIB_KEYED_STATE_H_
#define TF_OPS_LIB_KEYED_STATE_H_

#include <cstdint>

namespace tf_ops::keyed {

inline constexpr int64_t kNoRow = -1;
inline constexpr int64_t kNeverUsed = -1;
inline constexpr int64_t kMostRows = INT32_MAX;

struct Counters {
  int64_t size;
  int64_t admitted;
  int64_t evicted;
  int64_t refused;
  int64_t steps;            // How many have ended. The running step has the next number.
  int64_t is_step_running;  // 0 or 1.
  int64_t row_of_zero;      // A vacant row has the key 0 too, so this names the real one, if any.
  int64_t seed;
};

// All that a lookup needs.
struct HeldKeys {
  const int64_t* keys;  // The key of each row.
  int64_t capacity;
  int64_t row_of_zero;

  bool IsHeld(int64_t row) const { return keys[row] != 0 || row == row_of_zero; }
};

struct State {
  int64_t capacity;
  int64_t* keys;
  // The last step that used each row. A vacant row has kNeverUsed, once no step uses it.
  int64_t* last_used;
  int8_t* is_new;  // Whether a row's optimizer slots are still those of an earlier key.
  Counters* counters;

  HeldKeys held() const { return {keys, capacity, counters->row_of_zero}; }
};

// The fixed hash behind shards, counts and first values: the finalizer of SplitMix64.
inline uint64_t Mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

}  // namespace tf_ops::keyed

#endif  // TF_OPS_LIB_KEYED_STATE_H_
