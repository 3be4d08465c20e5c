// Decoding and the CRF against a visit of every path, with no need of TensorFlow.
#include <algorithm>
#include <cmath>
#include <vector>

#include "cc/lib/sequence/crf.h"
#include "cc/lib/sequence/decode.h"
#include "cc/lib/sequence/top_paths.h"
#include "tests/cc/testing.h"

namespace tf_ops::sequence {
namespace {

constexpr int64_t kRows = 19;
const TestWorkers workers(3);

// Sequences of three steps, few enough to visit every path.
template <class T>
struct Chains {
  explicit Chains(int64_t states, int64_t rows = kRows) : states(states), rows(rows) {}

  Batch<T> batch() const {
    Batch<T> batch;
    batch.scores = {scores.data(), nullptr, states, static_cast<int64_t>(scores.size())};
    batch.sequences.rows = DenseRows(rows, 3);
    batch.transitions = Transitions<T>(states, {weights.data(), states}, {}, Space::kLog);
    batch.kept_splits = batch.sequences.KeptSplits();
    return batch;
  }
  int64_t Index(int64_t row, int step, int32_t state) const {
    return (row * 3 + step) * states + state;
  }
  double Step(int64_t row, int step, const int32_t* path) const {
    const double weight = step == 0 ? 0 : weights[path[step - 1] * states + path[step]];
    return weight + scores[Index(row, step, path[step])];
  }
  double Score(int64_t row, const int32_t* path) const {
    return Step(row, 0, path) + Step(row, 1, path) + Step(row, 2, path);
  }
  template <class Visit>
  void ForEachPath(const Visit& visit) const {
    for (int32_t n = states, i = 0; i < n * n * n; ++i) {
      const int32_t path[] = {i % n, i / n % n, i / n / n};
      visit(path);
    }
  }

  int64_t states, rows;
  std::vector<T> scores = Whole<T>(rows * 3 * states, -9, 9);
  std::vector<T> weights = Whole<T>(states * states, -9, 9);
};

constexpr int64_t kStates[] = {1, 2, 3, 4, 5, 9, 17, 33};

template <class T>
void NoPathBeatsADecodedOne() {
  for (int64_t states : kStates) {
    const Chains<T> chains(states);
    Batch<T> for_viterbi = chains.batch(), for_greedy = chains.batch();
    int32_t best[kRows * 3], greedy[kRows * 3];
    EXPECT(Decode(Method::kViterbi, for_viterbi, false, best, workers).ok());
    EXPECT(Decode(Method::kGreedy, for_greedy, false, greedy, workers).ok());
    for (int64_t row = 0; row < kRows; ++row) {
      const int32_t* taken = greedy + row * 3;
      chains.ForEachPath([&](const int32_t* path) {
        EXPECT(chains.Score(row, path) <= chains.Score(row, best + row * 3));
        const int fork = std::mismatch(path, path + 2, taken).first - path;
        EXPECT(chains.Step(row, fork, path) <= chains.Step(row, fork, taken));
      });
    }
  }
}

template <class T>
void TheCrfSumsOverEveryPath() {
  for (int64_t states : kStates) {
    const Chains<T> chains(states);
    Batch<T> for_sums = chains.batch(), for_marginals = chains.batch();
    std::vector<T> log_sums(kRows), marginals(chains.scores.size());
    EXPECT(CrfScore(for_sums, Target{}, log_sums.data(), workers).ok());
    CrfMarginals(for_marginals, marginals.data(), workers);
    std::vector<double> shares(marginals.size());
    for (int64_t row = 0; row < kRows; ++row) {
      double sum = 0;
      chains.ForEachPath([&](const int32_t* path) {
        const double share = std::exp(chains.Score(row, path));
        sum += share;
        for (int step : {0, 1, 2}) shares[chains.Index(row, step, path[step])] += share;
      });
      EXPECT(Near(log_sums[row], std::log(sum)));
      for (int64_t i = chains.Index(row, 0, 0); i < chains.Index(row + 1, 0, 0); ++i) {
        EXPECT(Near(marginals[i], shares[i] / sum));
      }
    }
  }
}

auto AllResults(const Chains<float>& chains, const Workers& workers) {
  const size_t rows = chains.rows, size = chains.scores.size(), links = chains.weights.size();
  std::vector<std::vector<int32_t>> tags(3, std::vector<int32_t>(rows * 3 * 2));
  std::vector<std::vector<float>> out(7, std::vector<float>(std::max({size, links, rows * 2})));
  const float* gradient = chains.scores.data();
  Batch<float> batch;
  EXPECT(Decode(Method::kViterbi, batch = chains.batch(), false, tags[0].data(), workers).ok());
  EXPECT(Decode(Method::kGreedy, batch = chains.batch(), false, tags[1].data(), workers).ok());
  EXPECT(TopPaths(batch = chains.batch(), 2, tags[2].data(), out[0].data(), workers).ok());
  EXPECT(CrfScore(batch = chains.batch(), {}, out[1].data(), workers).ok());
  CrfMarginals(batch = chains.batch(), out[2].data(), workers);
  const CrfGradients<float> of_score{out[3].data(), out[4].data(), chains.states},
      of_marginals{out[5].data(), out[6].data(), chains.states};
  EXPECT(CrfScoreGradients(batch = chains.batch(), {}, gradient, of_score, workers).ok());
  CrfMarginalsGradients(batch = chains.batch(), gradient, of_marginals, workers);
  return std::pair(tags, out);
}

// The other batches here, and most of the fuzzer's, are too small to be divided.
void ThreadsShareALargeBatchWithoutChangingABit() {
  for (int64_t states : {3, 70}) {
    const Chains<float> chains(states, /*rows=*/30'000 / states);
    EXPECT(AllResults(chains, TestWorkers(3, 1000)) == AllResults(chains, TestWorkers(1)));
  }
}

}  // namespace
}  // namespace tf_ops::sequence

int main() {
  using namespace tf_ops::sequence;
  return tf_ops::RunTests({NoPathBeatsADecodedOne<float>, NoPathBeatsADecodedOne<double>,
                           TheCrfSumsOverEveryPath<float>, TheCrfSumsOverEveryPath<double>,
                           ThreadsShareALargeBatchWithoutChangingABit});
}
