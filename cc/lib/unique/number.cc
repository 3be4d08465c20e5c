#include "cc/lib/unique/number.h"

#include <algorithm>
#include <numeric>

#include "cc/lib/unique/leaders.h"
#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/unique/number.cc"
#include "hwy/foreach_target.h"

#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::unique::HWY_NAMESPACE {
namespace {

using namespace simd::HWY_NAMESPACE;

// A block's keys, slots and results fit in L2 together, and an offset in it takes 16 bits.
constexpr int64_t kBlockSize = 1 << 14;
constexpr int kBlockSlotBits = 15;
// This many keys of a block are searched for a repeat before the rest.
constexpr int64_t kSampleSize = 512;
// The least number of candidates to match at a time.
constexpr int64_t kGroupSize = 1 << 11;
// With more buckets than this, a block has too few candidates in each to be worth a visit.
constexpr int kMostBucketBits = 9;

template <class Index>
Buffer<int64_t> NumberAtOnce(const uint64_t* keys, int64_t size, Index* inverse) {
  LeaderFinder<Index> finder;
  const Index* leaders = finder.Find(keys, size);
  int64_t distinct = 0;
  for (int64_t i = 0; i < size; ++i) distinct += leaders[i] == i;
  Buffer<int64_t> firsts(distinct);
  for (int64_t i = 0, number = 0; number < distinct; ++i) {
    firsts[number] = i;
    inverse[i] = number;
    number += leaders[i] == i;
  }
  for (int64_t i = 0; i < size; ++i) inverse[i] = inverse[leaders[i]];
  return firsts;
}

// Gives each key of a block a stand-in: its leader in the block or, where it lost, itself. Lists
// those that stand for themselves in `kept`, and counts them.
HWY_NOINLINE int64_t DropRepeats(const uint64_t* keys, int64_t size, const uint64_t* next_keys,
                                 uint64_t multiplier, uint16_t* slots, uint16_t* stand_ins,
                                 uint16_t* kept) {
  ContestSlots(keys, size, kEveryPosition, multiplier, kBlockSlotBits, slots,
               [=](int64_t i, uint16_t winner, bool lost) {
                 __builtin_prefetch(next_keys + i);
                 stand_ins[i] = winner | -lost;  // A condition would compile to a branch.
               });
  int64_t count = 0;
  ForEachVector<int32_t>(size, [&](auto d, int64_t i) {
    const hn::Rebind<uint16_t, decltype(d)> narrow;
    const auto own = hn::Iota(d, i);
    const auto stand_in = hn::Min(hn::PromoteTo(d, hn::LoadU(narrow, stand_ins + i)), own);
    hn::StoreU(hn::DemoteTo(narrow, stand_in), narrow, stand_ins + i);
    const auto keep = hn::Eq(stand_in, own);
    hn::StoreU(hn::DemoteTo(narrow, hn::Compress(own, keep)), narrow, kept + count);
    count += hn::CountTrue(d, keep);
  });
  return count;
}

// Numbers a large input in steps that each work within the cache, and on all threads:
//
//   Sift    Each block of the input drops most of its repeats, so that a frequent key cannot swell
//           a bucket, and sorts the rest, its candidates, into buckets by hash.
//   Match   Each group of buckets collects its candidates from all blocks and finds their leaders.
//   Mark    Each block sets a bit for the items that lead themselves.
//   Number  An item's number is the count of bits before its leader's.
template <class Index>
class BlockNumbering {
 public:
  BlockNumbering(const uint64_t* keys, int64_t size)
      : keys_(keys),
        size_(size),
        blocks_(hwy::DivCeil(size, kBlockSize)),
        bucket_bits_(std::min(BitWidth(size / (2 * kGroupSize)), kMostBucketBits)),
        buckets_(int64_t{1} << bucket_bits_),
        stand_ins_(size),
        splits_(blocks_ * (buckets_ + 1)),
        candidates_(size),
        offsets_(size),
        marks_(blocks_ * kWordsPerBlock),
        marks_before_(blocks_ + 1) {}

  Buffer<int64_t> Run(Index* inverse, const Workers& workers) {
    ParallelFor(workers, blocks_, 4 * kBlockSize, [&](int64_t block, int64_t end) {
      const Buffer<uint16_t> kept(kBlockSize), slots(1 << kBlockSlotBits);
      for (; block < end; ++block) Sift(block, kept.data(), slots.data());
    });
    int64_t total = 0;
    for (int64_t block = 0; block < blocks_; ++block) total += CandidatesOf(block);
    const Chunks groups{buckets_,
                        std::min(buckets_, int64_t{1} << BitWidth(total / (2 * kGroupSize)))};
    ParallelFor(workers, groups.count, 5.0 * total / groups.count,
                [&](int64_t begin, int64_t end) { Match(groups, begin, end); });
    ParallelFor(workers, blocks_, 1.0 * total / blocks_, [&](int64_t block, int64_t end) {
      for (; block < end; ++block) marks_before_[block + 1] = Mark(block);
    });
    LengthsToSplits(marks_before_);
    Buffer<int64_t> firsts(marks_before_[blocks_]);
    ParallelFor(workers, blocks_, (size_ + 2.0 * total) / blocks_, [&](int64_t block, int64_t end) {
      const Buffer<Index> numbers(kBlockSize);
      for (; block < end; ++block) Number(block, numbers.data(), inverse, firsts.data());
    });
    return firsts;
  }

 private:
  static constexpr int kWordBits = 32;
  static constexpr int64_t kWordsPerBlock = kBlockSize / kWordBits;

  struct Marks {
    uint32_t bits;
    uint32_t before;  // How many are set in the block's earlier words.
  };

  int64_t SizeOf(int64_t block) const { return std::min(kBlockSize, size_ - block * kBlockSize); }
  uint16_t* SplitsOf(int64_t block) const { return &splits_[block * (buckets_ + 1)]; }
  int64_t CandidatesOf(int64_t block) const { return SplitsOf(block)[buckets_]; }

  HWY_NOINLINE void Sift(int64_t block, uint16_t* kept, uint16_t* slots) {
    const int64_t start = block * kBlockSize, size = SizeOf(block);
    const uint64_t* keys = keys_ + start;
    const uint64_t* next_keys = keys_ + std::min(start + size, size_ - size);
    const Hasher& hasher = Hasher::Default();
    uint16_t* stand_ins = &stand_ins_[start];
    const auto drop_repeats = [&](int64_t first_keys) {
      return DropRepeats(keys, first_keys, next_keys, hasher.Multiplier(Hasher::kBlock, block),
                         slots, stand_ins, kept);
    };
    int64_t count = size;
    if (const int64_t sample = std::min(size, kSampleSize); drop_repeats(sample) < sample) {
      count = drop_repeats(size);
    } else {  // Without one repeat in the sample, the search would cost more than it saves.
      std::iota(stand_ins, stand_ins + size, 0);
      std::iota(kept, kept + size, 0);
    }

    // A counting sort, in the memory that the slots no longer need.
    uint16_t *buckets = slots, *sorted = slots + kBlockSize;
    uint64_t* candidates = &candidates_[start];
    uint32_t places[(1 << kMostBucketBits) + 1] = {};
    const uint64_t multiplier = hasher.Multiplier(Hasher::kBuckets, 0);
    const int shift = 64 - bucket_bits_;
#pragma GCC unroll 4
    for (int64_t k = 0; k < count; ++k) {
      __builtin_prefetch(candidates + k, /*rw=*/1);
      const uint64_t bucket = keys[kept[k]] * multiplier >> shift;
      buckets[k] = bucket;
      ++places[bucket + 1];
    }
    std::partial_sum(places, places + buckets_ + 1, places);
    std::copy_n(places, buckets_ + 1, SplitsOf(block));
#pragma GCC unroll 4
    for (int64_t k = 0; k < count; ++k) sorted[places[buckets[k]]++] = kept[k];
    std::copy_n(sorted, count, &offsets_[start]);
    Gather(keys, sorted, count, candidates);
  }

  // Replaces each candidate's key by the position of its leader.
  HWY_NOINLINE void Match(Chunks groups, int64_t group, int64_t end) {
    // The candidates that one block has in a group.
    struct Run {
      int64_t start, count;
    };
    const Buffer<Run> runs(blocks_);
    LeaderFinder<Index> finder;
    Buffer<uint64_t> key_memory;
    Buffer<Index> position_memory;
    for (; group < end; ++group) {
      const int64_t low = groups.begin(group), high = groups.end(group);
      int64_t size = 0;
      for (int64_t block = 0; block < blocks_; ++block) {
        const uint16_t* splits = SplitsOf(block);
        runs[block] = {block * kBlockSize + splits[low], splits[high] - splits[low]};
        size += runs[block].count;
      }
      uint64_t* keys = key_memory.Reserve(size);
      Index* positions = position_memory.Reserve(size);
      for (int64_t block = 0, to = 0; block < blocks_; to += runs[block++].count) {
        const Run run = runs[block], ahead = runs[std::min(block + 4, blocks_ - 1)];
        for (int64_t k = ahead.start; k < ahead.start + ahead.count; k += 8) {
          __builtin_prefetch(&candidates_[k]);
          __builtin_prefetch(&offsets_[k]);
        }
        std::copy_n(candidates_.data() + run.start, run.count, keys + to);
        const uint16_t* offsets = offsets_.data() + run.start;
        for (int64_t k = 0; k < run.count; ++k) positions[to + k] = block * kBlockSize + offsets[k];
      }
      const Index* leaders = finder.Find(keys, size);
      for (int64_t block = 0; block < blocks_; leaders += runs[block++].count) {
        Gather(positions, leaders, runs[block].count, candidates_.data() + runs[block].start);
      }
    }
  }

  // Returns how many bits it has set.
  HWY_NOINLINE int64_t Mark(int64_t block) {
    const uint64_t start = block * kBlockSize;
    const uint64_t* leaders = &candidates_[start];
    const uint16_t* offsets = &offsets_[start];
    Marks* marks = &marks_[block * kWordsPerBlock];
    std::fill_n(marks, kWordsPerBlock, Marks{});
    for (int64_t k = 0, count = CandidatesOf(block); k < count; ++k) {
      const uint32_t offset = offsets[k], leads = leaders[k] == start + offset;
      marks[offset / kWordBits].bits |= leads << offset % kWordBits;
    }
    int64_t total = 0;
    for (int64_t word = 0; word < kWordsPerBlock; ++word) {
      marks[word].before = total;
      total += hwy::PopCount(marks[word].bits);
    }
    return total;
  }

  HWY_NOINLINE void Number(int64_t block, Index* numbers, Index* inverse, int64_t* firsts) {
    const int64_t start = block * kBlockSize;
    const uint64_t* leaders = &candidates_[start];
    const uint16_t* offsets = &offsets_[start];
    const Marks* marks = marks_.data();
    const int64_t* marks_before = marks_before_.data();
    for (int64_t k = 0, count = CandidatesOf(block); k < count; ++k) {
      const uint64_t leader = leaders[k];
      const Marks word = marks[leader / kWordBits];
      const uint32_t earlier = word.bits & ((uint32_t{1} << leader % kWordBits) - 1);
      numbers[offsets[k]] =
          marks_before[leader / kBlockSize] + word.before + hwy::PopCount(earlier);
    }
    Gather(numbers, &stand_ins_[start], SizeOf(block), inverse + start);
    firsts += marks_before[block];
    for (int64_t item = start; item < start + kBlockSize; item += kWordBits) {
      for (uint32_t bits = marks[item / kWordBits].bits; bits != 0; bits &= bits - 1) {
        *firsts++ = item + hwy::Num0BitsBelowLS1Bit_Nonzero32(bits);
      }
    }
  }

  template <class From, class Pick, class To>
  static HWY_INLINE void Gather(const From* from, const Pick* picks, int64_t count, To* to) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < count; ++k) to[k] = from[picks[k]];
  }

  const uint64_t* const keys_;
  const int64_t size_;
  const int64_t blocks_;
  const int bucket_bits_;
  const int64_t buckets_;
  Buffer<uint16_t> stand_ins_;  // For each item, the offset of a candidate in its block.
  Buffer<uint16_t> splits_;     // For each block, the row splits of its buckets.
  // For each candidate, from the start of its block on: its key, and its offset in the block.
  Buffer<uint64_t> candidates_;
  Buffer<uint16_t> offsets_;
  Buffer<Marks> marks_;
  Buffer<int64_t> marks_before_;  // For each block.
};

template <class Index>
Buffer<int64_t> NumberAs(const uint64_t* keys, int64_t size, Index* inverse,
                         const Workers& workers) {
  if (size <= 4 * kBlockSize) return NumberAtOnce(keys, size, inverse);
  return BlockNumbering<Index>(keys, size).Run(inverse, workers);
}

}  // namespace
}  // namespace tf_ops::unique::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::unique {

Buffer<int64_t> NumberKeys(const uint64_t* keys, int64_t size, int32_t* inverse,
                           const Workers& workers) {
  HWY_EXPORT_T(Targets, NumberAs<int32_t>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)(keys, size, inverse, workers);
}

Buffer<int64_t> NumberKeys(const uint64_t* keys, int64_t size, int64_t* inverse,
                           const Workers& workers) {
  HWY_EXPORT_T(Targets, NumberAs<int64_t>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)(keys, size, inverse, workers);
}

}  // namespace tf_ops::unique
#endif  // HWY_ONCE
