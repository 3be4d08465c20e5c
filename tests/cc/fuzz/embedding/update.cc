#include "cc/lib/embedding/update.h"

#include "tests/cc/fuzz/embedding/embedding.h"

namespace tf_ops::embedding {
namespace {

constexpr int kSlots[] = {0, 1, 1, 1, 1, 2, 3, 2};

// The rules as update.h states them, on one weight and its slots. Returns the weight.
double Stepped(const Step& step, double w, double g, double square, double* slots) {
  const double r = step.rate, *x = step.settings;
  w -= w * step.decay * r;
  switch (step.rule) {
    case Rule::kSgd:
      return w - r * g;
    case Rule::kMomentum:
    case Rule::kNesterov: {
      const double m = slots[0] = x[0] * slots[0] - r * g;
      return w + (step.rule == Rule::kMomentum ? m : x[0] * m - r * g);
    }
    case Rule::kAdagrad:
    case Rule::kRowwise:
      return w - r * g / std::sqrt((slots[0] += square) + x[0]);
    case Rule::kAdam:
    case Rule::kAmsgrad: {
      const double t = step.steps_before + 1.0, m = slots[0] += (g - slots[0]) * (1 - x[0]);
      double v = slots[1] += (square - slots[1]) * (1 - x[1]);
      if (step.rule == Rule::kAmsgrad) v = slots[2] = std::max(slots[2], v);
      return w - r * std::sqrt(1 - std::pow(x[1], t)) / (1 - std::pow(x[0], t)) * m /
                     (std::sqrt(v) + x[2]);
    }
    default: {
      const double before = std::pow(slots[0], -x[0]), after = std::pow(slots[0] += square, -x[0]);
      const double z = slots[1] += g + 2 * x[3] * w - (after - before) / r * w;
      return (std::clamp(z, -x[1], x[1]) - z) / ((after + x[4]) / r + 2 * x[2]);
    }
  }
}

}  // namespace

void CheckUpdate(Choices& choices, const Workers& workers) {
  Matrix table(choices);
  const bool is_plain = table.range == Range::kPlain;
  const auto setting = [&]() -> double {
    return is_plain ? choices.Between(1, 7) / 8.0 : choices.Pick<double>({0, -1, 0.5, 1e300, NAN});
  };
  std::vector<double> settings = Drawn(5, setting);
  const Step step{static_cast<Rule>(choices.Below(8)),
                  settings.data(),
                  setting(),
                  choices.Coin() ? 0 : setting(),
                  is_plain ? choices.Below(20) : choices.Extreme(),
                  choices.Bits(1)};
  if (step.rule == Rule::kFtrl) settings[0] = -settings[0];

  const FloatType wide = table.values.wide_type();
  const int64_t dim = table.dim, slot_dim = step.rule == Rule::kRowwise && choices.Coin() ? 1 : dim;
  TrainedTable trained{table.values.data(), table.type, table.rows, dim, {}, slot_dim};
  std::vector<Floats> slots;
  for (int i = 0; i < kSlots[static_cast<int>(step.rule)]; ++i) {
    slots.emplace_back(choices, wide, table.rows * slot_dim,
                       is_plain ? Range::kPositive : table.range);
    trained.slots[i] = slots[i].data();
  }
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < table.rows; ++row) {
    if (choices.Coin()) rows.push_back(row);
  }
  const IntegerArray ids(choices, rows);
  const Floats gradient(choices, wide, ids.size() * dim, table.range), before = table.values;
  const std::vector<Floats> slots_before = slots;
  PooledGradient slices{Bags(), gradient.data(), wide, dim};
  TableGradient collected;
  EXPECT(BagsOfOne("ids", ids.view(), &slices.bags).ok());
  EXPECT(CollectGradient({slices}, table.rows, dim, &collected, workers).ok());
  UpdateRows(trained, collected, step, workers);

  for (int64_t row = 0; row < table.rows; ++row) {
    const int64_t place = std::find(rows.begin(), rows.end(), row) - rows.begin();
    const bool is_updated = place < ids.size();
    if (is_updated && !is_plain) continue;
    double squares = 0;
    for (int64_t j = 0; is_updated && j < dim; ++j)
      squares += gradient[place * dim + j] * gradient[place * dim + j];
    // FTRL subtracts powers of up to 40, and multiplies that by up to 64.
    const double slack =
        is_updated ? before.wide_epsilon() * (step.rule == Rule::kFtrl ? 2e4 : 2e3) : 0;
    for (int64_t j = 0; j < dim; ++j) {
      const int64_t at = row * slot_dim + j % slot_dim;
      double w = before[row * dim + j], state[3] = {};
      for (size_t i = 0; i < slots.size(); ++i) state[i] = slots_before[i][at];
      if (is_updated) {
        const double g = gradient[place * dim + j];
        w = Stepped(step, w, g, step.rule == Rule::kRowwise ? squares / dim : g * g, state);
      }
      EXPECT(is_updated ? table.values.Holds(row * dim + j, w, slack)
                        : Within(table.values[row * dim + j], w, 0));
      for (size_t i = 0; i < slots.size(); ++i) EXPECT(Within(slots[i][at], state[i], slack));
    }
  }
}

}  // namespace tf_ops::embedding
