#include "cc/lib/sequence/crf.h"

#include "tests/cc/fuzz/sequence/problem.h"

namespace tf_ops::sequence {
namespace {

double LogAdd(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kNever ? a : a + std::log1p(std::exp(b - a));
}

// The expected derivatives, laid out like the scores and as [states + 1, states + 1].
struct Expected {
  Expected(int64_t steps, int64_t states)
      : scores(steps * states), links((states + 1) * (states + 1)) {}

  std::vector<double> scores, links;
};

// Returns the log of the sum over paths, and adds `weight` times its derivatives.
double AddForwardBackward(const Chain& chain, double weight, Expected* out) {
  const int64_t states = chain.states, length = chain.length();
  if (length == 0) return 0;
  if (chain.has_nan) {
    if (weight == 0) return NAN;
    for (const int64_t step : chain.steps) std::fill_n(&out->scores[step * states], states, NAN);
    std::fill(out->links.begin(), out->links.end(), NAN);
    return NAN;
  }
  std::vector<double> alpha(length * states, kNever), beta = alpha;
  for (int64_t t = 0; t < length; ++t) {
    for (int64_t to = 0; to < states; ++to) {
      double arrival = t == 0 ? chain.Link(states, to) : kNever;
      for (int64_t from = 0; t > 0 && from < states; ++from) {
        arrival = LogAdd(arrival, alpha[(t - 1) * states + from] + chain.Link(from, to));
      }
      alpha[t * states + to] = arrival + chain.Score(t, to);
    }
  }
  double total = kNever;
  for (int64_t last = 0, i = (length - 1) * states; last < states; ++last, ++i) {
    total = LogAdd(total, alpha[i] + (beta[i] = chain.Link(last, states)));
  }
  if (total == kNever || weight == 0) return total;

  for (int64_t t = length - 1; t >= 0; --t) {
    for (int64_t to = 0; to < states; ++to) {
      const double share =
          weight * std::exp(alpha[t * states + to] + beta[t * states + to] - total);
      out->scores[chain.steps[t] * states + to] += share;
      if (t == 0) out->links[states * (states + 1) + to] += share;
      if (t + 1 == length) out->links[to * (states + 1) + states] += share;
      for (int64_t from = 0, i = (t - 1) * states; t > 0 && from < states; ++from, ++i) {
        const double onward = chain.Link(from, to) + chain.Score(t, to) + beta[t * states + to];
        beta[i] = LogAdd(beta[i], onward);
        out->links[from * (states + 1) + to] += weight * std::exp(alpha[i] + onward - total);
      }
    }
  }
  return total;
}

template <class T>
class Checker {
 public:
  Checker(Choices& choices, Problem<T>& problem, const Workers& workers)
      : choices_(choices),
        problem_(problem),
        workers_(workers),
        layout_(problem.layout),
        states_(problem.states),
        expected_(layout_.size, states_),
        scores_(layout_.size * states_, 1234),
        links_(problem.matrix_size * problem.matrix_size, 1234) {}

  void Score() {
    Target target;
    const IntegerArray tags = DrawTags();
    if (choices_.Coin()) target.tags = tags.view();
    target.normalize = choices_.Coin();
    const bool backward = choices_.Coin();
    const std::vector<T> weights =
        backward ? Cotangent(layout_.count) : std::vector<T>(layout_.count);
    std::vector<T> results(layout_.count, 1234);
    const Status status =
        backward ? CrfScoreGradients(problem_.batch, target, weights.data(), gradients(), workers_)
                 : CrfScore(problem_.batch, target, results.data(), workers_);
    bool legal = true;
    for (int64_t row = 0; target.tags && row < layout_.count; ++row) {
      legal &= (backward && weights[row] == 0) || IsLegal(problem_.ChainOf(row), tags);
    }
    EXPECT(status.ok() == legal);
    if (!legal || problem_.is_wild) return;
    for (int64_t row = 0; row < layout_.count; ++row) {
      if (backward && weights[row] == 0) continue;
      const Chain chain = problem_.ChainOf(row);
      double score = target.tags ? AddPath(chain, tags, weights[row])
                                 : AddForwardBackward(chain, weights[row], &expected_);
      if (target.normalize) {
        const Chain all = problem_.ChainOf(row, /*with_allowed_tags=*/target.tags.has_value());
        const double total = AddForwardBackward(all, -weights[row], &expected_);
        score = total == kNever ? kNever : score - total;
      }
      if (!backward)
        EXPECT(Within(results[row], score, kEpsilon * problem_.scale * (1 + chain.length())));
    }
    if (backward) Compare(kEpsilon);
  }

  void Marginals() {
    CrfMarginals(problem_.batch, scores_.data(), workers_);
    if (problem_.is_wild) return;
    for (int64_t row = 0; row < layout_.count; ++row)
      AddForwardBackward(problem_.ChainOf(row), 1, &expected_);
    links_.clear();
    Compare(kEpsilon);
  }

  // Second derivatives are symmetric. So the gradients of the marginals equal the change of the
  // first derivatives along the cotangent, which a central difference gives.
  void MarginalsGradients() {
    constexpr double kStep = 0x1p-11;
    const std::vector<T> cotangent = Cotangent(scores_.size());
    CrfMarginalsGradients(problem_.batch, cotangent.data(), gradients(), workers_);
    if (problem_.is_wild) return;
    for (int64_t row = 0; row < layout_.count; ++row) {
      for (const double step : {kStep, -kStep}) {
        Chain chain = problem_.ChainOf(row);
        for (size_t i = 0; i < chain.scores.size(); ++i) {
          chain.scores[i] += step * cotangent[chain.steps[i / states_] * states_ + i % states_];
        }
        AddForwardBackward(chain, 0.5 / step, &expected_);
      }
    }
    Compare(4 * kEpsilon + 1e-5);
  }

 private:
  static constexpr double kEpsilon = sizeof(T) == 4 ? 1e-5 : 1e-11;

  CrfGradients<T> gradients() { return {scores_.data(), links_.data(), problem_.matrix_size}; }

  std::vector<T> Cotangent(int64_t size) {
    return Drawn(size, [&]() -> T { return choices_.Between(-2, 2); });
  }

  IntegerArray DrawTags() {
    std::vector<int64_t> tags = Drawn(layout_.size, [&] { return choices_.Below(states_); });
    if (layout_.size > 0 && choices_.OneIn(8)) {
      const int64_t tag = choices_.Coin() ? states_ : choices_.Extreme();
      tags[choices_.Below(layout_.size)] = tag;
    }
    return {choices_, tags};
  }

  bool IsLegal(const Chain& chain, const IntegerArray& tags) const {
    int64_t from = states_;
    for (const int64_t step : chain.steps) {
      const int64_t to = tags[step];
      if (to < 0 || to >= states_) return false;
      if (!problem_.AllowsTag(step * states_ + to) || !problem_.AllowsLink(from, to)) return false;
      from = to;
    }
    return chain.steps.empty() || problem_.AllowsLink(from, states_);
  }

  double AddPath(const Chain& chain, const IntegerArray& tags, double weight) {
    std::vector<int64_t> path;
    int64_t from = states_;
    for (const int64_t step : chain.steps) {
      const int64_t to = path.emplace_back(tags[step]);
      expected_.scores[step * states_ + to] += weight;
      expected_.links[std::exchange(from, to) * (states_ + 1) + to] += weight;
    }
    if (!path.empty()) expected_.links[from * (states_ + 1) + states_] += weight;
    return chain.PathScore(path);
  }

  // The tolerance grows with the number of steps, as rounding errors do.
  void Compare(double epsilon) const {
    const double tolerance = epsilon * (2 + layout_.size);
    for (size_t i = 0; i < scores_.size(); ++i)
      EXPECT(Within(scores_[i], expected_.scores[i], tolerance));
    for (size_t i = 0, size = problem_.matrix_size; i < links_.size(); ++i) {
      const double link = expected_.links[i / size * (states_ + 1) + i % size];
      EXPECT(Within(links_[i], link, tolerance * (1 + std::abs(link))));
    }
  }

  Choices& choices_;
  Problem<T>& problem_;
  const Workers& workers_;
  const Layout& layout_;
  const int64_t states_;
  Expected expected_;
  std::vector<T> scores_, links_;
};

}  // namespace

template <class T>
void CheckCrf(Choices& choices, const Workers& workers) {
  using C = Checker<T>;
  const auto check = choices.Pick({&C::Score, &C::Score, &C::Marginals, &C::MarginalsGradients});
  Problem<T> problem(choices, Problem<T>::kCrf);
  if (!problem.Accept()) return;
  (C(choices, problem, workers).*check)();
  if (choices.OneIn(3)) CheckSpanProbabilities(choices, problem, workers);
}

TF_OPS_FOR_FLOAT_AND_DOUBLE(CheckCrf);

}  // namespace tf_ops::sequence
