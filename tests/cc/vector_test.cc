// Vector code against plain loops, at sizes around the widths of vectors. The Python tests go much
// further, but these need no TensorFlow, and so run under an emulator.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "cc/lib/cross/cross.h"
#include "cc/lib/cross/mix.h"
#include "cc/lib/embedding/dots.h"
#include "cc/lib/embedding/pool.h"
#include "cc/lib/embedding/quantize.h"
#include "cc/lib/embedding/update.h"
#include "cc/lib/embedding/winners.h"
#include "cc/lib/tokenize/tokenize.h"
#include "tests/cc/testing.h"

namespace tf_ops {
namespace {

using namespace cross;
using namespace embedding;
using namespace tokenize;

constexpr int64_t kWidths[] = {1, 2, 3, 4, 5, 8, 15, 16, 17, 33, 85, 163};
constexpr int64_t kRows = 19, kLength = 5;
// At the usual threshold these inputs would make one task, in which no race could show.
const TestWorkers workers(3, /*worth_sharing_ns=*/1);

// The bytes of whole numbers of up to eight bits, as stored in `type`.
std::string Stored(const std::vector<float>& values, FloatType type) {
  std::string bytes;
  const auto append = [&](auto x) { bytes.append(reinterpret_cast<const char*>(&x), sizeof(x)); };
  for (float value : values) {
    uint32_t bits;
    std::memcpy(&bits, &value, sizeof(bits));
    const uint16_t half = (bits >> 16 & 0x8000) | (((bits & 0x7fffffff) >> 13) - (112 << 10));
    if (type == FloatType::kFloat16) append(value == 0 ? uint16_t{0} : half);
    if (type == FloatType::kBfloat16) append(static_cast<uint16_t>(bits >> 16));
    if (type == FloatType::kFloat32) append(value);
    if (type == FloatType::kFloat64) append(static_cast<double>(value));
  }
  return bytes;
}

// kRows bags of kLength ids, and a table of kRows rows.
struct Lookup {
  explicit Lookup(int64_t dim) : dim(dim), values(Whole<float>(kRows * dim, -7, 8)) {
    bags.ids = Integers(ids.data(), ids.size());
    bags.rows = DenseRows(kRows, kLength);
  }
  Table table() const { return {values.data(), FloatType::kFloat32, kRows, dim}; }
  float At(int64_t position, int64_t column) const { return values[ids[position] * dim + column]; }

  std::vector<float> Pooled() const {
    std::vector<float> out(kRows * dim);
    for (int64_t i = 0; i < kRows * kLength; ++i) {
      for (int64_t j = 0; j < dim; ++j) {
        float& x = out[i / kLength * dim + j];
        const bool is_max = bags.combiner == Combiner::kMax;
        x = i % kLength == 0 ? At(i, j) : is_max ? std::max(x, At(i, j)) : x + At(i, j);
      }
    }
    return out;
  }

  int64_t dim;
  std::vector<float> values;
  std::vector<int32_t> ids = Whole<int32_t>(kRows * kLength, 0, kRows - 1);
  Bags bags;
};

void BagsPoolEveryType() {
  for (int64_t dim : kWidths) {
    Lookup lookup(dim);
    for (FloatType type :
         {FloatType::kFloat16, FloatType::kBfloat16, FloatType::kFloat32, FloatType::kFloat64}) {
      for (Combiner combiner : {Combiner::kSum, Combiner::kMax}) {
        lookup.bags.combiner = combiner;
        const std::string table = Stored(lookup.values, type);
        std::string out(table.size(), '?');
        EXPECT(PoolBags({table.data(), type, kRows, dim}, lookup.bags, out.data(), workers).ok());
        EXPECT(out == Stored(lookup.Pooled(), type));
      }
    }
  }
}

void QuantizedBagsAreExactWhereEachValueHasACode() {
  for (int64_t dim : kWidths) {
    for (int bits : {8, 4}) {
      Lookup lookup(dim + 1);
      for (int64_t row = 0; row < kRows; ++row) {
        lookup.values[row * lookup.dim] = -7;
        lookup.values[row * lookup.dim + dim] = -7 + (1 << bits) - 1;
      }
      Table packed = lookup.table();
      packed.bits = bits;
      std::vector<uint8_t> bytes(kRows * packed.row_bytes());
      packed.data = bytes.data();
      EXPECT(QuantizeTable(lookup.table(), bits, bytes.data(), workers).ok());
      std::vector<float> out(lookup.values.size());
      EXPECT(PoolBags(packed, lookup.bags, out.data(), workers).ok());
      EXPECT(out == lookup.Pooled());
    }
  }
}

void TheGradientsOfBagsFindDotsAndWinners() {
  for (int64_t dim : kWidths) {
    const Lookup lookup(dim);
    const std::vector<float> gradient = Whole<float>(kRows * dim, -3, 3);
    std::vector<float> dots(kRows * kLength), expected_dots(kRows * kLength);
    std::vector<int64_t> winners(kRows * dim), expected_winners(kRows * dim);
    for (int64_t i = 0; i < kRows * kLength; ++i) {
      for (int64_t j = 0; j < dim; ++j) {
        expected_dots[i] += lookup.At(i, j) * gradient[i / kLength * dim + j];
        int64_t& winner = expected_winners[i / kLength * dim + j];
        if (i % kLength == 0 || lookup.At(i, j) > lookup.At(winner, j)) winner = i;
      }
    }
    EXPECT(DotWithBags(lookup.table(), lookup.bags, gradient.data(), dots.data(), workers).ok());
    EXPECT(FindWinners(lookup.table(), lookup.bags, winners.data(), workers).ok());
    EXPECT(dots == expected_dots && winners == expected_winners);
  }
}

void AdagradUpdatesOneRow() {
  for (int64_t dim : kWidths) {
    const std::vector<float> before = Whole<float>(3 * dim, -7, 8), g = Whole<float>(dim, -3, 3);
    std::vector<float> table = before, squares(3 * dim, 1);
    const int32_t id = 1;
    const double epsilon = 0.5, rate = 0.25;
    PooledGradient slices{Bags(), g.data(), FloatType::kFloat32, dim};
    TableGradient gradient;
    EXPECT(BagsOfOne("ids", Integers(&id, 1), &slices.bags).ok());
    EXPECT(CollectGradient({slices}, 3, dim, &gradient, workers).ok());
    UpdateRows({table.data(), FloatType::kFloat32, 3, dim, {squares.data()}, dim}, gradient,
               {Rule::kAdagrad, &epsilon, rate, 0, 0, 0}, workers);
    for (int64_t k = 0; k < 3 * dim; ++k) {
      const double x = k / dim == id ? g[k % dim] : 0;
      EXPECT(squares[k] == 1 + x * x);
      EXPECT(Near(table[k], before[k] - rate * x / std::sqrt(1 + x * x + epsilon)));
    }
  }
}

void CrossesHashInOrder() {
  for (int64_t length : kWidths) {
    const std::vector<int64_t> a = Whole<int64_t>(kRows * 2, -99, 99);
    const std::vector<int64_t> b = Whole<int64_t>(kRows * length, -99, 99);
    const Columns columns = {{DenseRows(kRows, 2), Integers(a.data(), a.size()), {}},
                             {DenseRows(kRows, length), Integers(b.data(), b.size()), {}}};
    const CrossHash hash = {random_bits(), 1'000'003, nullptr};
    std::vector<int64_t> out(a.size() * length), expected;
    for (size_t i = 0; i < a.size(); ++i) {
      for (int64_t j = 0; j < length; ++j) {
        const uint64_t first = Mix(hash.key ^ Premix(a[i]));
        expected.push_back(Mix(first ^ Premix(b[i / 2 * length + j])) % hash.num_buckets);
      }
    }
    Buffer<int64_t> splits;
    EXPECT(CountCrosses(columns, &splits, workers).ok());
    HashCrosses(columns, Rows::Trusted(splits), hash, out.data(), workers);
    EXPECT(out == expected);
  }
}

void CopyToStrings(void* strings, int64_t first, const std::string_view* texts, int64_t count,
                   const char*) {
  std::copy_n(texts, count, static_cast<std::string*>(strings) + first);
}

void TokensFollowLabelsAndSpaces() {
  const std::string alphabet[] = {" ", "\u3000", "a", "b", "\u00e9", "\u4e2d", "\U0001f600"};
  for (int64_t length : kWidths) {
    const std::vector<int32_t> labels = Whole<int32_t>(kRows * length, 0, 2);
    std::vector<std::string> texts(kRows), expected;
    std::vector<int64_t> expected_starts, expected_ends;
    for (int64_t row = 0; row < kRows; ++row) {
      bool after_space = true;
      for (int64_t i = 0; i < length; ++i) {
        const int letter = random_bits() % (row % 2 ? 7 : 4);
        if (letter >= 2 && (after_space || labels[row * length + i] == 0)) {
          expected.emplace_back();
          expected_starts.push_back(texts[row].size());
          expected_ends.emplace_back();
        }
        after_space = letter < 2;
        if (!after_space) expected.back() += alphabet[letter];
        texts[row] += alphabet[letter];
        if (!after_space) expected_ends.back() = texts[row].size();
      }
    }
    const TokenizerInput input = {Strings(texts.data()), DenseRows(kRows, length),
                                  Labels<int32_t>{labels.data(), false}};
    Cuts cuts;
    EXPECT(FindCuts(input, &cuts, workers).ok());
    std::vector<std::string> tokens(cuts.token_splits[kRows]);
    std::vector<int64_t> starts(tokens.size()), ends(tokens.size());
    WriteTokens(input, cuts, StringWriter(tokens.data(), CopyToStrings), starts.data(), ends.data(),
                workers);
    EXPECT(tokens == expected && starts == expected_starts && ends == expected_ends);
  }
}

}  // namespace
}  // namespace tf_ops

int main() {
  using namespace tf_ops;
  return RunTests({BagsPoolEveryType, QuantizedBagsAreExactWhereEachValueHasACode,
                   TheGradientsOfBagsFindDotsAndWinners, AdagradUpdatesOneRow, CrossesHashInOrder,
                   TokensFollowLabelsAndSpaces});
}
