#include "cc/lib/sequence/decode.h"

#include <functional>

#include "cc/base/limits.h"
#include "cc/lib/sequence/top_paths.h"
#include "tests/cc/fuzz/sequence/problem.h"

namespace tf_ops::sequence {
namespace {

using Path = std::vector<int32_t>;

double Times(bool product, double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  return a == kNever || b == kNever ? kNever : product ? a * b : a + b;
}

// The highest state with the greatest value_of(state), or kNoState.
template <class ValueOf>
int32_t Best(int64_t states, const ValueOf& value_of) {
  int32_t best = kNoState;
  double greatest = kNever;
  for (int32_t state = 0; state < states; ++state) {
    const double value = value_of(state);
    if (std::isnan(value)) return kNoState;
    if (value > kNever && value >= greatest) best = state, greatest = value;
  }
  return best;
}

Path Greedy(const Chain& chain, bool product) {
  Path path(chain.length(), kNoState);
  for (int64_t t = 0, from = chain.states; t < chain.length() && from != kNoState;
       from = path[t++]) {
    path[t] = Best(chain.states, [&](int32_t to) {
      const double value = Times(product, chain.Score(t, to), chain.Link(from, to));
      return t + 1 < chain.length() ? value : Times(product, value, chain.Link(to, chain.states));
    });
  }
  return path;
}

Path Viterbi(const Chain& chain, bool product) {
  const int64_t states = chain.states, length = chain.length();
  Path path(length, kNoState), previous(length * states);
  if (length == 0 || chain.has_nan) return path;
  std::vector<double> best(length * states);
  for (int64_t t = 0; t < length; ++t) {
    for (int64_t to = 0; to < states; ++to) {
      const auto through = [&](int64_t from) {
        const double arrival =
            t == 0 ? chain.Link(states, to)
                   : Times(product, best[(t - 1) * states + from], chain.Link(from, to));
        return Times(product, arrival, chain.Score(t, to));
      };
      const int32_t from = previous[t * states + to] = Best(t == 0 ? 1 : states, through);
      best[t * states + to] = from == kNoState ? kNever : through(from);
    }
  }
  int32_t state = Best(states, [&](int32_t last) {
    return Times(product, best[(length - 1) * states + last], chain.Link(last, states));
  });
  for (int64_t t = length - 1; t >= 0 && state != kNoState;
       state = previous[t-- * states + state]) {
    path[t] = state;
  }
  return path;
}

// The scores of the k best paths, padded with kNever.
std::vector<double> TopScores(const Chain& chain, int64_t k) {
  const int64_t states = chain.states;
  std::vector<double> tops((states + 1) * k, kNever), next = tops, candidates(tops.size());
  if (k > 0) tops[states * k] = 0;
  for (int64_t t = 0; t <= chain.length() && chain.length() > 0; ++t) {
    const bool ends = t == chain.length();
    std::fill(next.begin(), next.end(), kNever);
    for (int64_t to = ends ? states : 0; to < states + ends; ++to) {
      for (size_t i = 0; i < tops.size(); ++i) {
        candidates[i] = tops[i] == kNever
                            ? kNever
                            : tops[i] + chain.Link(i / k, to) + (ends ? 0 : chain.Score(t, to));
      }
      std::partial_sort_copy(candidates.begin(), candidates.end(), next.begin() + to * k,
                             next.begin() + (to + 1) * k, std::greater<>());
    }
    tops.swap(next);
  }
  return {tops.end() - k, tops.end()};
}

// The states at the chain's steps. `tags` are those of a row, and must be kNoState at the others.
Path Kept(const Chain& chain, const Layout& layout, int64_t row, const int32_t* tags) {
  Path path;
  path.reserve(chain.length());
  for (int64_t t = 0; t < layout.length(row); ++t) {
    const bool counts =
        path.size() < chain.steps.size() && chain.steps[path.size()] == layout.start(row) + t;
    EXPECT(counts ? kNoState <= tags[t] && tags[t] < chain.states : tags[t] == kNoState);
    if (counts) path.push_back(tags[t]);
  }
  return path;
}

template <class T>
void CheckDecode(Choices& choices, const Workers& workers) {
  const bool product = choices.OneIn(3), viterbi = !choices.OneIn(3), packed = choices.Coin();
  Problem<T> problem(choices, product ? Problem<T>::kProductDecoder : Problem<T>::kLogDecoder);
  if (!problem.Accept()) return;
  const Layout& layout = problem.layout;
  const Buffer<int64_t>& splits = problem.batch.kept_splits;
  Path tags(packed ? splits[layout.count] : layout.size, INT32_MAX);
  const Status status = Decode(viterbi ? Method::kViterbi : Method::kGreedy, problem.batch, packed,
                               tags.data(), workers);
  bool refused = false;
  for (int64_t row = 0; row < layout.count; ++row) {
    const Chain chain = problem.ChainOf(row);
    EXPECT(splits[row + 1] - splits[row] == chain.length());
    for (const double score : chain.scores) refused |= viterbi && product && score < 0;
    if (!status.ok()) continue;
    const Path path = packed ? Path(tags.begin() + splits[row], tags.begin() + splits[row + 1])
                             : Kept(chain, layout, row, tags.data() + layout.start(row));
    // Long products leave the range of a float, even when rescaled.
    if (problem.is_wild || (viterbi && product && chain.length() > 20)) continue;
    EXPECT(path == (viterbi ? Viterbi : Greedy)(chain, product));
  }
  EXPECT(status.ok() != refused);
}

template <class T>
void CheckTopPaths(Choices& choices, const Workers& workers) {
  Problem<T> problem(choices, Problem<T>::kCrf);
  if (!problem.Accept()) return;
  const Layout& layout = problem.layout;
  const int64_t k =
      choices.OneIn(16) ? choices.Extreme() : choices.Size(4, problem.states > 4 ? 4 : 30);
  most_top_k_tags.value = choices.Pick({40, 10'000});
  const bool is_allowed = 0 <= k && k <= INT32_MAX &&
                          (k <= 1 || k * (layout.size + layout.count) <= most_top_k_tags.value);
  EXPECT(CheckPathCount(layout.rows, k).ok() == is_allowed);
  if (!is_allowed) return;

  Path tags(layout.size * k, INT32_MAX);
  std::vector<T> scores(layout.count * k, 1234);
  EXPECT(TopPaths(problem.batch, k, tags.data(), scores.data(), workers).ok());
  for (int64_t row = 0; row < layout.count; ++row) {
    const Chain chain = problem.ChainOf(row);
    const std::vector<double> expected =
        chain.has_nan || problem.is_wild ? std::vector<double>(k, NAN) : TopScores(chain, k);
    std::vector<Path> paths;
    for (int64_t rank = 0; rank < k; ++rank) {
      const Path path =
          Kept(chain, layout, row, tags.data() + layout.start(row) * k + rank * layout.length(row));
      if (problem.is_wild && !chain.has_nan) continue;
      EXPECT(Within(scores[row * k + rank], expected[rank], 0));
      if (expected[rank] > kNever) {
        EXPECT(chain.PathScore(path) == expected[rank]);
        EXPECT(std::count(paths.begin(), paths.end(), path) == 0);
        paths.push_back(path);
      } else {
        EXPECT(path == Path(chain.length(), kNoState));
      }
    }
  }
}

}  // namespace

void CheckCall(Choices& choices, const Workers& workers) {
  choices.Pick({CheckDecode<float>, CheckDecode<double>, CheckTopPaths<float>,
                CheckTopPaths<double>, CheckCrf<float>, CheckCrf<float>, CheckCrf<double>,
                CheckSpans})(choices, workers);
}

}  // namespace tf_ops::sequence

void tf_ops::CheckFamily(Choices& choices, const Workers& workers) {
  sequence::CheckCall(choices, workers);
}
