#ifndef TF_OPS_TESTS_CC_FUZZ_SEQUENCE_PROBLEM_H_
#define TF_OPS_TESTS_CC_FUZZ_SEQUENCE_PROBLEM_H_

#include <limits>

#include "cc/lib/sequence/batch.h"
#include "tests/cc/fuzz/fuzz.h"

namespace tf_ops::sequence {

constexpr double kNever = -kInfinity<double>;

// One row as the references see it: only its steps that count, with kNever for what is forbidden.
struct Chain {
  int64_t length() const { return steps.size(); }
  double Score(int64_t t, int64_t state) const { return scores[t * states + state]; }
  // The state numbered `states` is the start or the end.
  double Link(int64_t from, int64_t to) const { return (*links)[from * (states + 1) + to]; }

  template <class Path>
  double PathScore(const Path& path) const {
    double total = 0;
    for (int64_t t = 0, from = states; t < length(); from = path[t++]) {
      if (path[t] < 0 || path[t] >= states) return kNever;
      total +=
          Link(from, path[t]) + Score(t, path[t]) + (t + 1 == length() ? Link(path[t], states) : 0);
    }
    return total;
  }

  int64_t states;
  const std::vector<double>* links;
  std::vector<int64_t> steps = {};
  std::vector<double> scores = {};
  bool has_nan = false;
};

// A batch with all its options. Numbers are whole, so that their sums and ties are exact.
template <class T>
class Problem {
 public:
  enum Use { kLogDecoder, kProductDecoder, kCrf };

  Problem(Choices& choices, Use use)
      : use_(use),
        is_wild(choices.OneIn(6)),
        scale(use == kProductDecoder ? 1 : choices.Pick({1, 1, 8, 64})),
        states(std::max<int64_t>(choices.Size(4, choices.Rarely(8) ? 140 : 20), use == kCrf)),
        layout(DrawLayout(choices)) {
    DrawScores(choices);
    DrawTransitions(choices);
    DrawSteps(choices);
  }

  // Checks what the kernels check. False if the batch is refused.
  bool Accept() {
    EXPECT(batch.sequences.CheckLengths("lengths").ok() == lengths_fit_);
    const T greatest = use_ == kCrf ? std::numeric_limits<T>::max() : kInfinity<T>;
    bool legal = true;
    for (size_t i = 0; i < weights_.size(); ++i) {
      const bool is_corner = matrix_size > states && i + 1 == weights_.size();
      legal &=
          is_corner || (weights_[i] <= greatest && !(use_ == kProductDecoder && weights_[i] < 0));
    }
    EXPECT(batch.transitions.CheckWeights("weights", greatest).ok() == legal);
    if (lengths_fit_) batch.kept_splits = batch.sequences.KeptSplits();
    return lengths_fit_ && legal;
  }

  Chain ChainOf(int64_t row, bool with_allowed_tags = true) const {
    Chain chain{states, &links_};
    const int64_t length = batch.sequences.lengths ? lengths_[row] : layout.length(row);
    chain.steps.reserve(length), chain.scores.reserve(length * states);
    for (int64_t step = layout.start(row); step < layout.start(row) + length; ++step) {
      if (batch.sequences.mask && !mask_[step]) continue;
      chain.steps.push_back(step);
      for (int64_t i = step * states; i < (step + 1) * states; ++i) {
        chain.has_nan |= std::isnan(scores_[i]);
        chain.scores.push_back(with_allowed_tags && !AllowsTag(i) ? kNever : scores_[i]);
      }
    }
    return chain;
  }

  bool AllowsTag(int64_t i) const { return batch.scores.allowed == nullptr || allowed_tags_[i]; }
  bool AllowsLink(int64_t from, int64_t to) const {
    return std::max(from, to) >= allowed_size_ || allowed_[from * allowed_size_ + to];
  }

 private:
  const Use use_;

 public:
  const bool is_wild;  // With numbers so large that only safety can be checked.
  const int scale;
  const int64_t states;
  const Layout layout;
  int64_t matrix_size = 0;
  Batch<T> batch;

 private:
  // Some layouts have enough rows to go in lanes, and some have rows long enough for several sums.
  Layout DrawLayout(Choices& choices) const {
    if (states > 20) return {choices, choices.Between(1, 5), 2};
    if (states <= 4 && choices.Rarely(400))
      return {choices, choices.Between(1, 9), choices.Between(120, 270)};
    const int64_t rows = choices.Size(4, 20);
    return {choices, rows, rows > 4 ? choices.Between(1, 4) : choices.Size(3, 20)};
  }

  std::vector<T> DrawNumbers(Choices& choices, int64_t size) const {
    using Limits = std::numeric_limits<T>;
    const bool has_never = use_ != kProductDecoder && choices.OneIn(3);
    std::vector<T> numbers = Drawn(size, [&]() -> T {
      const int64_t n = choices.Below(8);
      if (is_wild && n < 3) {
        const T huge = choices.Pick<T>({Limits::max(), Limits::max() / 3, 0x1p40, Limits::min()});
        return use_ == kProductDecoder || choices.Coin() ? huge : -huge;
      }
      if (use_ == kProductDecoder) return n == 7 ? 0 : (1 << n % 3) / T{2};
      return has_never && n == 7 ? -Limits::infinity() : (n - 4) * scale;
    });
    if (size > 0 && choices.OneIn(10)) {
      const T odd = choices.Pick<T>({Limits::quiet_NaN(), -1, is_wild ? Limits::infinity() : 0});
      numbers[choices.Below(size)] = odd;
    }
    return numbers;
  }

  static Buffer<Flag> DrawFlags(Choices& choices, int64_t size) {
    Buffer<Flag> flags(size);
    const int64_t one_in = choices.Pick({2, 8});
    for (int64_t i = 0; i < size; ++i) flags[i] = choices.OneIn(one_in) ? 0 : 1 + i * 127 % 255;
    return flags;
  }

  void DrawScores(Choices& choices) {
    scores_ = DrawNumbers(choices, layout.size * states);
    batch.scores = {scores_.data(), nullptr, states, layout.size * states};
    if (use_ != kCrf || !choices.OneIn(4)) return;
    allowed_tags_ = DrawFlags(choices, scores_.size());
    batch.scores.allowed = allowed_tags_.data();
  }

  void DrawTransitions(Choices& choices) {
    if (use_ == kCrf || !choices.OneIn(4)) matrix_size = states + choices.Coin();
    if (choices.OneIn(3)) allowed_size_ = states + choices.Coin();
    weights_ = DrawNumbers(choices, matrix_size * matrix_size);
    allowed_ = DrawFlags(choices, allowed_size_ * allowed_size_);
    const Space space = use_ == kProductDecoder ? Space::kProduct : Space::kLog;
    batch.transitions = Transitions<T>(states, {weights_.data(), matrix_size},
                                       {allowed_.data(), allowed_size_}, space);
    links_.reserve((states + 1) * (states + 1));
    for (int64_t from = 0; from <= states; ++from) {
      for (int64_t to = 0; to <= states; ++to) {
        const bool given = std::max(from, to) < matrix_size;
        const double weight = given ? weights_[from * matrix_size + to] : use_ == kProductDecoder;
        links_.push_back(AllowsLink(from, to) ? weight : kNever);
      }
    }
  }

  void DrawSteps(Choices& choices) {
    batch.sequences.rows = layout.rows;
    if (choices.OneIn(3)) {
      mask_ = DrawFlags(choices, layout.size);
      batch.sequences.mask = mask_.data();
    }
    if (!choices.OneIn(3)) return;
    std::vector<int64_t> lengths(layout.count + choices.OneIn(64));
    lengths_fit_ = static_cast<int64_t>(lengths.size()) == layout.count;
    for (int64_t row = 0; row < layout.count; ++row) {
      lengths[row] = choices.OneIn(64) ? choices.Extreme() : choices.Between(0, layout.length(row));
      lengths_fit_ &= 0 <= lengths[row] && lengths[row] <= layout.length(row);
    }
    lengths_ = IntegerArray(choices, lengths);
    batch.sequences.lengths = lengths_.view();
  }

  std::vector<T> scores_, weights_;
  std::vector<double> links_;
  Buffer<Flag> allowed_, allowed_tags_, mask_;
  int64_t allowed_size_ = 0;
  IntegerArray lengths_;
  bool lengths_fit_ = true;
};

template <class T>
void CheckCrf(Choices& choices, const Workers& workers);
template <class T>
void CheckSpanProbabilities(Choices& choices, Problem<T>& problem, const Workers& workers);
void CheckSpans(Choices& choices, const Workers& workers);

}  // namespace tf_ops::sequence

#endif  // TF_OPS_TESTS_CC_FUZZ_SEQUENCE_PROBLEM_H_
