// What Python cannot reach: tasks in any order, hash collisions, and ids beyond any real table.
// Linking this program also shows that `lib` needs no TensorFlow.
#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "cc/base/parallel.h"
#include "cc/lib/cross/modulus.h"
#include "cc/lib/embedding/transpose.h"
#include "cc/lib/unique/unique.h"
#include "tests/cc/testing.h"

namespace tf_ops {
namespace {

void ModulusEqualsTheOperator() {
  for (int i = 0; i < 100'000; ++i) {
    const uint64_t divisor = std::max<uint64_t>(1, random_bits() >> (1 + i % 63));
    const uint64_t multiple = UINT64_MAX / divisor * divisor;
    for (uint64_t x : {uint64_t{0}, random_bits(), divisor, multiple - 1, multiple, UINT64_MAX}) {
      EXPECT(Modulus(divisor)(x) == x % divisor);
    }
  }
}

void EveryRowIsVisitedOnce() {
  Buffer<int64_t> splits(1001);
  for (int row = 0; row < 1000; ++row) splits[row + 1] = row == 500 ? 1'000'000 : row % 3;
  LengthsToSplits(splits);
  for (int threads : {1, 3, 64}) {
    std::vector<int> visits(1000);
    ParallelForRows(BackwardWorkers(threads), Rows::Trusted(splits), 100,
                    [&](int64_t begin, int64_t end) {
                      while (begin < end) ++visits[begin++];
                    });
    EXPECT(visits == std::vector<int>(1000, 1));
  }
}

void UniqueIsTheSameOnManyThreads() {
  for (uint64_t distinct : {100, 1'000'000}) {
    std::vector<uint64_t> keys(1'000'003);
    for (uint64_t& key : keys) key = random_bits() % distinct;
    Items items;
    items.count = keys.size(), items.numbers = keys.data(), items.number_bytes = 8;
    std::vector<int32_t> inverse(keys.size());
    Buffer<int64_t> firsts;
    EXPECT(Unique(items, inverse.data(), &firsts, BackwardWorkers(64)).ok());
    EXPECT(static_cast<size_t>(firsts.size()) == std::set(keys.begin(), keys.end()).size());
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
  const Status status = WithKeys(items, BackwardWorkers(1), [&](const uint64_t* keys) {
    EXPECT(keys[0] == keys[2]);
    keys_of_a.insert(keys[0]);
    return keys_of_a.size() == 3;
  });
  EXPECT(status.ok());
  EXPECT(!WithKeys(items, BackwardWorkers(1), [](const uint64_t*) { return false; }).ok());
}

// No hash collides in a test, so only here does a comparison ever fail.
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

void TransposeSortsIdsOfAnyWidth() {
  for (int bits : {1, 11, 12, 33, 62}) {
    std::vector<int64_t> ids(200'000);
    for (int64_t& id : ids) id = static_cast<int64_t>(random_bits() >> (64 - bits)) - 1;
    Bags bags;
    bags.ids = Integers(ids.data(), ids.size());
    bags.padding_id = -1;
    EXPECT(Rows::Dense("ids", {50'000}, 4, &bags.rows).ok());
    Transpose transpose;
    EXPECT(TransposeBags(bags, (int64_t{1} << bits) - 1, &transpose, BackwardWorkers(7)).ok());

    std::vector<std::pair<int64_t, int64_t>> expected, uses;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] != -1) expected.emplace_back(ids[i], i);
    }
    std::sort(expected.begin(), expected.end());
    for (int64_t row = 0; row < transpose.ids.size(); ++row) {
      EXPECT(row == 0 || transpose.ids[row - 1] < transpose.ids[row]);
      for (int64_t use = transpose.splits[row]; use < transpose.splits[row + 1]; ++use) {
        uses.emplace_back(transpose.ids[row], transpose.positions[use]);
        EXPECT(transpose.bags[use] == transpose.positions[use] / 4);
      }
    }
    EXPECT(uses == expected);
  }
}

}  // namespace
}  // namespace tf_ops

int main() {
  using namespace tf_ops;
  return RunTests({ModulusEqualsTheOperator, EveryRowIsVisitedOnce, UniqueIsTheSameOnManyThreads,
                   ACollisionBringsNewKeys, ItemsThatDifferInOneByteAreToldApart,
                   TransposeSortsIdsOfAnyWidth});
}
