// A key's leader is the first position that holds an equal key.
//
// A hash table that probes would mispredict on every other key. Here all positions are instead
// written to their slots, last to first, so that each slot ends up with its earliest. Each then
// reads its slot back, and finds either its leader or another key; those that lose try again under
// a new hash. Nothing branches on the keys, no key is reserved, and no slot is ever cleared.
#ifndef TF_OPS_LIB_UNIQUE_LEADERS_H_
#define TF_OPS_LIB_UNIQUE_LEADERS_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "cc/base/memory.h"
#include "cc/base/partition.h"
#include "cc/lib/unique/hashing.h"

namespace tf_ops::unique {

// One round among the ascending positions position(0) to position(count - 1), in 2^bits slots.
// Calls report(i, winner, lost) for each in order. Unless `i` has lost, `winner` is its leader.
template <class Position, class Slot, class Report>
[[gnu::always_inline]] inline void ContestSlots(const uint64_t* keys, int64_t count,
                                                Position position, uint64_t multiplier, int bits,
                                                Slot* slots, Report report) {
#pragma GCC unroll 4
  for (int64_t k = count - 1; k >= 0; --k) {
    const int64_t i = position(k);
    slots[keys[i] * multiplier >> (64 - bits)] = i;
  }
#pragma GCC unroll 4
  for (int64_t k = 0; k < count; ++k) {
    const int64_t i = position(k);
    const uint64_t key = keys[i];
    const Slot winner = slots[key * multiplier >> (64 - bits)];
    report(i, winner, keys[winner] != key);
  }
}

inline constexpr auto kEveryPosition = [](int64_t k) { return k; };

// Finds leaders round by round. It keeps its memory from one search to the next.
template <class Index>
class LeaderFinder {
 public:
  // The leader of each key. Valid until the next call.
  [[gnu::always_inline]] const Index* Find(const uint64_t* keys, int64_t size) {
    Index* const leaders = memory_.Reserve(2 * size + (int64_t{1} << SlotBits(size)));
    Index* const losers = leaders + size;
    Index* const slots = losers + size;
    int64_t num_losers = 0;
    const auto report = [&](int64_t i, Index winner, bool lost) {
      leaders[i] = winner;
      losers[num_losers] = i;
      num_losers += lost;
    };
    ContestSlots(keys, size, kEveryPosition, NewMultiplier(), SlotBits(size), slots, report);
    // The earliest position always wins, so the loop ends. On average, fewer than half lose again.
    while (const int64_t count = std::exchange(num_losers, 0)) {
      const auto loser = [=](int64_t k) { return losers[k]; };
      ContestSlots(keys, count, loser, NewMultiplier(), SlotBits(count), slots, report);
    }
    return leaders;
  }

 private:
  static int SlotBits(int64_t size) { return std::max(BitWidth(size) + 1, 10); }
  uint64_t NewMultiplier() { return hasher_.Multiplier(Hasher::kRound, rounds_++); }

  const Hasher hasher_ = Hasher::Default();
  uint64_t rounds_ = 0;
  Buffer<Index> memory_;
};

}  // namespace tf_ops::unique

#endif  // TF_OPS_LIB_UNIQUE_LEADERS_H_
