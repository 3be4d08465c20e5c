// What Python cannot reach of `unique`: hash collisions, huge rows, and the secret seeds.
#include "cc/lib/unique/unique.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>
#include <set>
#include <string>
#include <vector>

#include "cc/lib/unique/hashing.h"
#include "tests/cc/testing.h"

namespace tf_ops::unique {
namespace {

void UniqueIsTheSameOnManyThreads() {
  for (uint64_t distinct : {100, 1'000'000}) {
    std::vector<uint64_t> keys(1'000'003);
    std::vector<char> occurs(distinct);
    for (uint64_t& key : keys) occurs[key = random_bits() % distinct] = 1;
    Items items;
    items.count = keys.size(), items.numbers = keys.data(), items.number_bytes = 8;
    std::vector<int32_t> inverse(keys.size());
    Buffer<int64_t> firsts;
    EXPECT(Unique(items, inverse.data(), &firsts, TestWorkers(64)).ok());
    EXPECT(firsts.size() == std::count(occurs.begin(), occurs.end(), 1));
    EXPECT(std::is_sorted(firsts.data(), firsts.data() + firsts.size()));
    for (int64_t i = 0; i < items.count; ++i) {
      EXPECT(firsts[inverse[i]] <= i && keys[firsts[inverse[i]]] == keys[i]);
    }
  }
}

void ACollisionBringsNewKeys() {
  const std::string strings[] = {"a", "b", "a"};
  Items items;
  items.count = 3, items.strings = Strings(strings);
  EXPECT(Confirm(items, 0, 3, [](int64_t i) { return i % 2; }));
  EXPECT(!Confirm(items, 0, 3, [](int64_t) { return 0; }));
  std::set<uint64_t> keys_of_a;
  const Status status = WithKeys(items, TestWorkers(1), [&](const uint64_t* keys) {
    EXPECT(keys[0] == keys[2]);
    keys_of_a.insert(keys[0]);
    return keys_of_a.size() == 3;
  });
  EXPECT(status.ok());
  EXPECT(!WithKeys(items, TestWorkers(1), [](const uint64_t*) { return false; }).ok());
}

void ItemsThatDifferInOneByteAreToldApart() {
  for (int size = 1; size < 40; ++size) {
    for (int changed = 0; changed < size; ++changed) {
      std::string strings[] = {std::string(size, 'a'), std::string(size, 'a')};
      strings[1][changed] = 'b';
      const std::string bytes = strings[0] + strings[1];
      Items texts, runs;
      texts.count = runs.count = 2, texts.strings = Strings(strings);
      runs.numbers = bytes.data(), runs.number_bytes = 1, runs.inner = size;
      const Match match = {1, 0};
      EXPECT(!AllEqual(texts, &match, 1) && !AllEqual(runs, &match, 1));
    }
  }
}

void ARowTooLongForItsCountsIsRefusedUnread() {
  Items items;
  items.count = int64_t{1} << 31, items.number_bytes = 1;
  RowUniques uniques;
  const Status status = UniquePerRow(items, DenseRows(1, items.count), &uniques, TestWorkers(1));
  EXPECT(status.message().find("2147483648 values, more than int32 counts") != std::string::npos);
}

// Finds that all items differ, and returns the least processor time of a few tries.
double SecondsToNumber(const Items& items) {
  double least = INFINITY;
  for (int attempt = 0; attempt < 3; ++attempt) {
    std::vector<int32_t> inverse(items.count);
    Buffer<int64_t> firsts;
    RowUniques uniques;
    const std::clock_t start = std::clock();
    EXPECT(Unique(items, inverse.data(), &firsts, BackwardWorkers(1)).ok());
    EXPECT(UniquePerRow(items, DenseRows(1, items.count), &uniques, BackwardWorkers(1)).ok());
    least = std::min<double>(least, std::clock() - start);
    EXPECT(firsts.size() == items.count && uniques.firsts.size() == items.count);
  }
  return least / CLOCKS_PER_SEC;
}

// Quadratic time would be thousands of times that of harmless keys.
constexpr int64_t kChosenKeys = 100'000;
constexpr double kMostSlowdown = 20;

void KeysThatShareASlotTakeLinearTime() {
  std::vector<uint64_t> keys(kChosenKeys);
  Items items;
  items.count = kChosenKeys, items.numbers = keys.data(), items.number_bytes = 8;
  for (uint64_t& key : keys) key = random_bits();
  const double harmless = SecondsToNumber(items);
  for (const Hasher::Kind kind : {Hasher::kRound, Hasher::kBlock, Hasher::kBuckets}) {
    const uint64_t multiplier = Hasher::Default().Multiplier(kind, 0);
    uint64_t inverse = multiplier;  // Newton's method doubles its correct bits in each step.
    for (int step = 0; step < 5; ++step) inverse *= 2 - multiplier * inverse;
    EXPECT(multiplier * inverse == 1);
    for (int64_t i = 0; i < kChosenKeys; ++i) keys[i] = i * inverse;
    EXPECT(SecondsToNumber(items) < kMostSlowdown * harmless);
  }
}

void StringsThatShareAHashTakeLinearTime() {
  std::vector<std::string> strings(kChosenKeys, std::string(16, 'x'));
  Items items;
  items.count = kChosenKeys, items.strings = Strings(strings.data());
  for (int64_t i = 0; i < kChosenKeys; ++i) std::memcpy(strings[i].data(), &i, 8);
  const double harmless = SecondsToNumber(items);
  // A word that equals the second seed makes its product zero.
  const Hasher& hasher = Hasher::Default();
  for (std::string& string : strings)
    std::memcpy(&string[8], reinterpret_cast<const char*>(&hasher) + 8, 8);
  EXPECT(hasher.Hash(strings[0]) == hasher.Hash(strings[1]));
  EXPECT(SecondsToNumber(items) < kMostSlowdown * harmless);
}

}  // namespace
}  // namespace tf_ops::unique

int main() {
  using namespace tf_ops::unique;
  return tf_ops::RunTests({UniqueIsTheSameOnManyThreads, ACollisionBringsNewKeys,
                           ItemsThatDifferInOneByteAreToldApart,
                           ARowTooLongForItsCountsIsRefusedUnread, KeysThatShareASlotTakeLinearTime,
                           StringsThatShareAHashTakeLinearTime});
}
