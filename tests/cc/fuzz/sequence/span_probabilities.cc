#include "cc/lib/sequence/span_probabilities.h"

#include "tests/cc/fuzz/sequence/problem.h"

namespace tf_ops::sequence {
namespace {

constexpr int64_t kMostPaths = 1024;  // Rows with more are checked only for results in [0, 1].

struct Labels {
  std::vector<int64_t> roles, types;
};

// The labels of one scheme in turn, of which some are missing and some are "O".
Labels DrawLabels(Choices& choices, int64_t count) {
  constexpr int64_t kFirst = kBegins | kExtends, kMiddle = kContinues | kExtends,
                    kLast = kContinues | kEnds, kSingle = kBegins | kEnds;
  const std::vector<int64_t> schemes[] = {{kFirst | kSingle, kMiddle | kLast},
                                          {kFirst, kLast, kMiddle, kSingle},
                                          {kFirst | kLast},
                                          {kFirst | kLast, kFirst | kSingle | kParts}};
  const std::vector<int64_t>& scheme = schemes[choices.Below(4)];
  Labels labels;
  for (int64_t i = 0, next = 0, size = scheme.size(); i < count; ++i) {
    next += choices.OneIn(8);
    labels.types.push_back(7 - next / size);
    labels.roles.push_back(choices.OneIn(5) ? 0 : scheme[next++ % size]);
  }
  return labels;
}

// Whether the path has a span of `type` from `first` to `last`.
bool HasSpan(const Labels& labels, const std::vector<int64_t>& path, int64_t first, int64_t last,
             int64_t type) {
  const int64_t length = path.size();
  const auto role = [&](int64_t t) { return t < 0 || t >= length ? 0 : labels.roles[path[t]]; };
  const auto is_own = [&](int64_t t) { return role(t) != 0 && labels.types[path[t]] == type; };
  const auto joins = [&](int64_t t) {
    return is_own(t - 1) && is_own(t) && (role(t - 1) & kExtends) && (role(t) & kContinues);
  };
  for (int64_t t = 0; t <= first; ++t) {
    if (!is_own(t) || !(role(t) & kBegins) || ((role(t) & kParts) && !is_own(t - 1))) continue;
    const int64_t start = t;
    while (joins(t + 1)) ++t;
    const bool is_dropped = (role(t) & role(t + 1) & kParts) && !is_own(t + 1);
    if (start == first) return t == last && (role(t) & kEnds) && !is_dropped;
  }
  return false;
}

double ByEnumeration(const Chain& chain, const Labels& labels, const Span& span, int64_t start) {
  const auto index = [&](int64_t offset) {
    return std::find(chain.steps.begin(), chain.steps.end(), start + offset) - chain.steps.begin();
  };
  double best = kNever, all = 0, with_span = 0;
  std::vector<int64_t> path(chain.length());
  for (int64_t t = 0; t < chain.length();) {
    if (const double score = chain.PathScore(path); score > kNever) {
      if (score > best) {
        const double scale = std::exp(std::exchange(best, score) - score);
        all *= scale, with_span *= scale;
      }
      all += std::exp(score - best);
      if (HasSpan(labels, path, index(span.start), index(span.end - 1), span.type)) {
        with_span += std::exp(score - best);
      }
    }
    for (t = 0; t < chain.length() && ++path[t] == chain.states; ++t) path[t] = 0;
  }
  return with_span > 0 ? with_span / all : 0;
}

}  // namespace

template <class T>
void CheckSpanProbabilities(Choices& choices, Problem<T>& problem, const Workers& workers) {
  const Layout& layout = problem.layout;
  Labels labels = DrawLabels(choices, problem.states + choices.OneIn(64));
  bool valid = static_cast<int64_t>(labels.roles.size()) == problem.states;
  if (choices.OneIn(32)) {
    // This is a role that no scheme has, or else a second tag for one place.
    labels.roles[0] = choices.Pick<int64_t>({-1, kBegins, kBegins | kContinues | kEnds, kParts});
    if (problem.states > 1 && choices.Coin()) {
      labels.roles[0] = labels.roles[1] = kBegins | kEnds, labels.types[0] = labels.types[1];
    }
    valid = false;
  }

  std::vector<int64_t> drawn(layout.size, -1);
  std::vector<Chain> chains;
  for (int64_t row = 0; row < layout.count; ++row) {
    const Chain& chain = chains.emplace_back(problem.ChainOf(row));
    if (choices.OneIn(16)) continue;
    for (const int64_t step : chain.steps) drawn[step] = choices.Below(problem.states);
  }
  if (layout.size > 0 && choices.OneIn(4)) {
    const int64_t tag = choices.OneIn(8) ? choices.Extreme() : choices.Between(-1, problem.states);
    drawn[choices.Below(layout.size)] = tag;
  }
  const IntegerArray tags(choices, drawn), roles(choices, labels.roles),
      types(choices, labels.types);
  for (int64_t row = 0; row < layout.count; ++row) {
    const std::vector<int64_t>& steps = chains[row].steps;
    size_t tagged = 0;
    for (int64_t i = layout.start(row); i < layout.start(row) + layout.length(row); ++i) {
      if (tags[i] < 0) continue;
      const bool counts = std::binary_search(steps.begin(), steps.end(), i);
      valid &= tags[i] < problem.states && (counts || roles[tags[i]] == 0);
      tagged += counts;
    }
    valid &= tagged == 0 || tagged == steps.size();
  }

  const Scheme scheme{roles.view(), types.view()};
  Buffer<T> found;
  Buffer<int64_t> found_splits, splits;
  EXPECT(CrfSpanProbabilities(problem.batch, tags.view(), scheme, &found, &found_splits, workers)
             .ok() == valid);
  if (!valid) return;
  std::vector<Span> spans;
  EXPECT(FindSpans(tags.view(), layout.rows, scheme, &spans, &splits).ok());
  EXPECT(found.size() == static_cast<int64_t>(spans.size()));
  for (int64_t row = 0; row < layout.count && !problem.is_wild; ++row) {
    EXPECT(found_splits[row + 1] == splits[row + 1]);
    const Chain& chain = chains[row];
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      EXPECT(chain.has_nan ? std::isnan(found[i]) : 0 <= found[i] && found[i] <= 1);
      if (chain.has_nan || std::pow(chain.states, chain.length()) > kMostPaths) continue;
      const double expected = ByEnumeration(chain, labels, spans[i], layout.start(row));
      EXPECT(Within(found[i], expected, sizeof(T) == 4 ? 1e-5 : 1e-11));
    }
  }
}

TF_OPS_FOR_FLOAT_AND_DOUBLE(CheckSpanProbabilities);

}  // namespace tf_ops::sequence
