// What small runs cannot show of keyed tables: real races, the spread of keys, and distributions.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "cc/lib/keyed/first_rows.h"
#include "cc/lib/keyed/index.h"
#include "cc/lib/keyed/oldest.h"
#include "tests/cc/testing.h"

namespace tf_ops::keyed {
namespace {

// The threads touch the same few nodes in no order, so some of their stores overtake others.
void RacingUsesKeepTheOrderOfEviction() {
  constexpr int64_t kRows = 5000, kThreads = 4, kEach = 1500, kTaken = 100;
  std::vector<int64_t> last_used(kRows, kNeverUsed), expected = last_used, order(kRows);
  OldestRows oldest(last_used.data(), kRows);
  for (int64_t now = 1; now <= 20; ++now) {
    const auto rows = Whole<int64_t>(kThreads * kEach, kNoRow, kRows - 1);
    UnorderedWorkers(kThreads).Run(kThreads,
                                   [&](int64_t t) { oldest.Touch(&rows[t * kEach], kEach, now); });
    for (const int64_t row : rows) {
      if (row != kNoRow) expected[row] = now;
    }
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + kTaken, order.end(), [&](auto a, auto b) {
      return std::pair(expected[a], a) < std::pair(expected[b], b);
    });
    EXPECT(oldest.Take(kTaken, now) == std::vector(order.begin(), order.begin() + kTaken));
    for (int64_t k = 0; k < kTaken; ++k) expected[order[k]] = now;
    EXPECT(last_used == expected);
  }
}

// Of random keys in a full table, about one in 400 finds its first bucket full.
void RegularKeysSpreadOverTheBuckets() {
  constexpr int64_t kRows = 6000;
  for (const int shift : {0, 8, 16, 24, 32, 40, 51}) {
    std::vector<int64_t> keys(kRows);
    for (uint64_t row = 0; row < kRows; ++row) keys[row] = (row + 1) << shift;
    Index index;
    EXPECT(index.Build({keys.data(), kRows, kNoRow}, kRows).ok());
    int64_t crowded = 0;
    for (const int64_t key : keys) crowded += index.buckets()[index.PlaceOf(key).bucket].passed > 0;
    EXPECT(crowded < kRows / 5);
  }
}

// Keys and seeds that count up must give vectors that are unrelated.
void FirstRowsHaveTheirDistribution() {
  constexpr int64_t kRows = 2000, kDim = 9, kSize = kRows * kDim;
  struct Moments {
    Distribution distribution;
    double mean, variance;
  };
  std::vector<int64_t> rows(kRows);
  std::iota(rows.begin(), rows.end(), 0);
  for (const Moments& x :
       {Moments{Distribution::kUniform, 0.5, 1.0 / 12}, Moments{Distribution::kNormal, 0, 1},
        Moments{Distribution::kTruncatedNormal, 0, 0.7737}}) {
    std::vector<double> values(2 * kSize);
    const double scale = 1 / std::sqrt(x.variance);
    for (const int seed : {0, 1}) {
      DrawRows({x.distribution, -x.mean * scale, scale, &values[seed * kSize], FloatType::kFloat64,
                kDim},
               seed, rows.data(), rows.data(), kRows, TestWorkers(3));
    }
    EXPECT(std::abs(std::accumulate(values.begin(), values.end(), 0.0)) < 0.03 * 2 * kSize);
    for (const int64_t lag : {int64_t{0}, int64_t{1}, kDim, kSize - kDim, kSize}) {
      const double sum = std::inner_product(&values[0], &values[kSize], &values[lag], 0.0);
      EXPECT(std::abs(sum / kSize - (lag == 0)) < 0.04);
    }
  }
}

}  // namespace
}  // namespace tf_ops::keyed

int main() {
  using namespace tf_ops::keyed;
  return tf_ops::RunTests({RacingUsesKeepTheOrderOfEviction, RegularKeysSpreadOverTheBuckets,
                           FirstRowsHaveTheirDistribution});
}
