#include "cc/lib/unique/unique.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "cc/base/partition.h"
#include "cc/lib/unique/hashing.h"
#include "cc/lib/unique/key_table.h"

namespace tf_ops {
namespace {

// A table of this many keys still fits in L2.
constexpr int64_t kCachedKeys = 1 << 14;
constexpr int64_t kFirstTableKeys = 1 << 11;
constexpr int kPartitionSizeBits = 13;
// With more partitions, scattering to them misses the cache and the TLB.
constexpr int kMostPartitionBits = 10;

// For few distinct keys: each thread numbers one stretch of the input in a table of its own, and
// the tables are merged in order. Returns false, early, if a table outgrows the cache.
template <class Index>
bool NumberFewKeys(const uint64_t* keys, int64_t size, Index* inverse, Buffer<int64_t>* firsts,
                   const Workers& workers) {
  const Hasher hasher = Hasher::Default();
  const Chunks chunks{size, std::clamp<int64_t>(size / (2 * kCachedKeys), 1, workers.count())};
  // The merge is serial, so it must stay small beside the input.
  const int64_t limit = size < 4 * kCachedKeys ? size : std::min(kCachedKeys, chunks.end(0) / 16);
  std::vector<KeyTable<Index>> tables(chunks.count);
  std::atomic<bool> few = true;
  workers.Run(chunks.count, [&](int64_t chunk) {
    if (!few) return;
    tables[chunk].Reset(std::min(size, kFirstTableKeys));
    const bool finished = tables[chunk].Insert(
        chunks.begin(chunk), chunks.end(chunk), [=](int64_t i) { return hasher.Scramble(keys[i]); },
        [=](int64_t i, Index number) { inverse[i] = number; }, limit);
    if (!finished) few = false;
  });
  if (!few) return false;

  // The first table has its final numbers already, and takes in the others.
  KeyTable<Index>& merged = tables[0];
  std::vector<int64_t> positions(merged.size());
  for (int64_t number = 0; number < merged.size(); ++number) {
    positions[number] = merged.first(number);
  }
  std::vector<Buffer<Index>> renumbered(chunks.count);
  for (int64_t chunk = 1; chunk < chunks.count; ++chunk) {
    const KeyTable<Index>& table = tables[chunk];
    Index* numbers = renumbered[chunk].Reserve(table.size());
    merged.Insert(
        0, table.size(), [&](int64_t local) { return table.key(local); },
        [&](int64_t local, Index number) {
          numbers[local] = number;
          if (static_cast<size_t>(number) == positions.size()) {
            positions.push_back(table.first(local));
          }
        });
  }
  *firsts = Buffer<int64_t>(positions.size());
  std::copy(positions.begin(), positions.end(), firsts->data());

  const int64_t done = chunks.end(0);
  ParallelFor(workers, size - done, /*item_ns=*/0.5, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = 1; chunk < chunks.count; ++chunk) {
      const Index* numbers = renumbered[chunk].data();
      const int64_t stop = std::min(done + end, chunks.end(chunk));
      for (int64_t i = std::max(done + begin, chunks.begin(chunk)); i < stop; ++i) {
        inverse[i] = numbers[inverse[i]];
      }
    }
  });
  return true;
}

// For many distinct keys: partitions them by hash, so that equal keys meet in a table that fits
// the cache. Each item gets a place in partition order, which `inverse` holds until the end.
template <class Index>
void NumberManyKeys(const uint64_t* keys, int64_t size, Index* inverse, Buffer<int64_t>* firsts,
                    const Workers& workers) {
  const Hasher hasher = Hasher::Default();
  const int bits = std::clamp(BitWidth(size) - kPartitionSizeBits, 1, kMostPartitionBits);
  const Buffer<uint64_t> scratch(size);
  uint64_t* const scrambled = scratch.data();
  const Buffer<int64_t> splits = Partition(
      workers, size, int64_t{1} << bits,
      [=](int64_t i) { return hasher.Scramble(keys[i]) >> (64 - bits); },
      [=](int64_t i, int64_t place) {
        scrambled[place] = hasher.Scramble(keys[i]) << bits;  // The partition implies the rest.
        inverse[i] = place;
      });

  // The partition is stable, so a key's first place is that of its first item: its leader.
  const Buffer<Index> leader_buffer(size);
  Index* const leaders = leader_buffer.data();
  const Rows partitions = Rows::Trusted(splits);
  ParallelForRows(workers, partitions, /*value_ns=*/5, [&](int64_t begin, int64_t end) {
    KeyTable<Index> table;
    for (int64_t partition = begin; partition < end; ++partition) {
      table.Reset(std::min(2 * partitions.length(partition), kCachedKeys));
      table.Insert(
          partitions.start(partition), partitions.end(partition),
          [=](int64_t place) { return scrambled[place]; },
          [=, &table](int64_t place, Index number) { leaders[place] = table.first(number); });
    }
  });

  // Each chunk of the input lists its leading items, over the keys that are no longer needed.
  uint64_t* const listed = scratch.data();
  const Chunks chunks = Divide(workers, size, /*item_ns=*/2);
  Buffer<int64_t> numbers_before(chunks.count + 1);
  workers.Run(chunks.count, [&](int64_t chunk) {
    const int64_t begin = chunks.begin(chunk), end = chunks.end(chunk);
    int64_t count = 0;
    for (int64_t i = begin; i < end; ++i) {
      listed[begin + count] = i;
      count += leaders[inverse[i]] == inverse[i];
    }
    numbers_before[chunk + 1] = count;
  });
  LengthsToSplits(numbers_before);

  // A leader's entry becomes its final number, complemented to tell it from a place.
  *firsts = Buffer<int64_t>(numbers_before[chunks.count]);
  int64_t* const first_items = firsts->data();
  workers.Run(chunks.count, [&](int64_t chunk) {
    const uint64_t* item = listed + chunks.begin(chunk);
    for (int64_t number = numbers_before[chunk], end = numbers_before[chunk + 1]; number < end;
         ++number, ++item) {
      first_items[number] = *item;
      leaders[inverse[*item]] = ~number;
    }
  });
  ParallelFor(workers, size, /*item_ns=*/2, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Index place = inverse[i], leader = leaders[place];
      const Index leads = -Index{leader < 0};  // A mask, because a branch would mispredict.
      inverse[i] = ~leaders[(place & leads) | (leader & ~leads)];
    }
  });
}

}  // namespace

template <class Index>
Status Unique(const Items& items, Index* inverse, Buffer<int64_t>* firsts, const Workers& workers) {
  return WithKeys(items, workers, [&](const uint64_t* keys) {
    if (!NumberFewKeys(keys, items.count, inverse, firsts, workers)) {
      NumberManyKeys(keys, items.count, inverse, firsts, workers);
    }
    if (items.has_exact_keys()) return true;
    std::atomic<bool> confirmed = true;
    const double item_ns = 10 + static_cast<double>(items.outer) * items.inner;
    ParallelFor(workers, items.count, item_ns, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (!SameItem(items, i, (*firsts)[inverse[i]])) confirmed = false;
      }
    });
    return confirmed.load();
  });
}

template Status Unique(const Items&, int32_t*, Buffer<int64_t>*, const Workers&);
template Status Unique(const Items&, int64_t*, Buffer<int64_t>*, const Workers&);

}  // namespace tf_ops
