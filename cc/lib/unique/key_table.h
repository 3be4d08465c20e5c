#ifndef TF_OPS_LIB_UNIQUE_KEY_TABLE_H_
#define TF_OPS_LIB_UNIQUE_KEY_TABLE_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "cc/base/memory.h"
#include "cc/base/partition.h"

namespace tf_ops {

// Numbers distinct keys 0, 1, 2, ... as they first appear. Keys must be scrambled: their top bits
// choose a slot, with linear probing from there. A slot holds a number, not a key, so no key is
// reserved for "empty", and the slots are small enough to be kept sparse.
template <class Index>
class KeyTable {
 public:
  int64_t size() const { return size_; }
  uint64_t key(int64_t number) const { return keys_[number]; }
  // The `i` at which Insert first met the key.
  int64_t first(int64_t number) const { return firsts_[number]; }

  // Empties the table and sizes it for `expected` keys. It grows if more come.
  void Reset(int64_t expected) {
    size_ = 0;
    Resize(BitWidth(std::max<int64_t>(expected, 2) * kSlotsPerKey - 1));
  }

  // Calls found(i, number of key_at(i)) for each i in [begin, end). Gives up and returns false
  // when the table is full and already holds `limit` keys.
  template <class KeyAt, class Found>
  bool Insert(int64_t begin, int64_t end, KeyAt key_at, Found found, int64_t limit = INT64_MAX) {
    while ((begin = InsertUntilFull(begin, end, key_at, found)) < end) {
      if (size_ >= limit) return false;
      Resize(bits_ + 2);
    }
    return true;
  }

 private:
  // A probe past the first slot is a mispredicted branch, which costs more than the memory does.
  static constexpr int kSlotsPerKey = 4;
  static constexpr Index kEmpty = -1;

  int64_t capacity() const { return (int64_t{1} << bits_) / kSlotsPerKey; }

  template <class KeyAt, class Found>
  int64_t InsertUntilFull(int64_t i, int64_t end, KeyAt key_at, Found found) {
    Index* __restrict slots = slots_.data();
    uint64_t* __restrict keys = keys_.data();
    Index* __restrict firsts = firsts_.data();
    const int shift = 64 - bits_;
    const uint64_t mask = (uint64_t{1} << bits_) - 1;
    const int64_t full = capacity();
    int64_t size = size_;
    for (; i < end; ++i) {
      const uint64_t key = key_at(i);
      uint64_t slot = key >> shift;
      Index number;
      while ((number = slots[slot]) != kEmpty && keys[number] != key) slot = (slot + 1) & mask;
      if (number == kEmpty) {
        if (size == full) break;
        slots[slot] = number = size++;
        keys[number] = key;
        firsts[number] = i;
      }
      found(i, number);
    }
    size_ = size;
    return i;
  }

  void Resize(int bits) {
    bits_ = bits;
    if (capacity() > keys_.size()) {
      Grow(keys_);
      Grow(firsts_);
    }
    const uint64_t mask = (uint64_t{1} << bits) - 1;
    std::fill_n(slots_.Reserve(mask + 1), mask + 1, kEmpty);
    for (int64_t number = 0; number < size_; ++number) {
      uint64_t slot = keys_[number] >> (64 - bits);
      while (slots_[slot] != kEmpty) slot = (slot + 1) & mask;
      slots_[slot] = number;
    }
  }

  template <class T>
  void Grow(Buffer<T>& buffer) {
    Buffer<T> larger(capacity());
    std::copy_n(buffer.data(), size_, larger.data());
    buffer = std::move(larger);
  }

  Buffer<Index> slots_;
  Buffer<uint64_t> keys_;
  Buffer<Index> firsts_;
  int bits_ = 0;
  int64_t size_ = 0;
};

}  // namespace tf_ops

#endif  // TF_OPS_LIB_UNIQUE_KEY_TABLE_H_
