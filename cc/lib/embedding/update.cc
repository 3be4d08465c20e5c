#include "cc/lib/embedding/update.h"

#include <algorithm>
#include <cmath>

#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/embedding/update.cc"
#include "hwy/foreach_target.h"

#include "cc/lib/embedding/lookup-inl.h"
#include "cc/lib/embedding/row_sums-inl.h"
#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::embedding::HWY_NAMESPACE {
namespace {

uint64_t Scramble(uint64_t x) {
  for (int round = 0; round < 2; ++round) x = (x ^ x >> 32) * 0x9E3779B97F4A7C15;
  return x ^ x >> 32;
}

// Random bits for the columns from `column` on, of the row whose key is given.
template <class D>
HWY_INLINE hn::Vec<D> Noise(D d, uint32_t key, int64_t column) {
  auto x = hn::Iota(d, static_cast<uint32_t>(key + column));
  for (int round = 0; round < 2; ++round) {
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(d, 0x9E3779B1));
  }
  return x;
}

// Rounds floats to values of the half type T: adds noise to the bits that T lacks, and drops them.
template <class T, class D>
HWY_INLINE hn::Vec<D> RoundAtRandom(D d, hn::Vec<D> x, uint32_t key, int64_t column) {
  constexpr bool kFloat16 = std::is_same_v<T, hwy::float16_t>;
  constexpr int kDropped = kFloat16 ? 13 : 16;
  const hn::RebindToUnsigned<D> du;
  // Subnormal float16 numbers have the same spacing as the smallest normal ones. So they are lifted
  // into that range, rounded there, and lowered again.
  const auto least_normal = hn::Set(d, kFloat16 ? 0x1p-14f : 0);
  const auto lift = hn::IfThenElseZero(hn::Lt(hn::Abs(x), least_normal), least_normal);
  const auto noise = hn::ShiftRight<32 - kDropped>(Noise(du, key, column));
  const auto bits = hn::Add(hn::BitCast(du, hn::Add(hn::Abs(x), lift)), noise);
  const auto rounded = hn::BitCast(d, hn::And(bits, hn::Set(du, ~0u << kDropped)));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::CopySignToAbs(hn::Sub(rounded, lift), x));
}

template <class D>
HWY_INLINE hn::Vec<D> Power(D d, hn::Vec<D> x, hn::TFromD<D> exponent) {
  if (exponent == 0.5) return hn::Sqrt(x);
  hn::TFromD<D> lanes[hn::MaxLanes(d)];
  hn::StoreU(x, d, lanes);
  for (auto& lane : lanes) lane = std::pow(lane, exponent);
  return hn::LoadU(d, lanes);
}

// The numbers of a Step that are the same for all rows, computed once in the arithmetic's type.
template <class W>
struct Constants {
  explicit Constants(const Step& step) : rate(step.rate), decay(step.decay * step.rate) {
    const double* settings = step.settings;
    if (step.rule == Rule::kMomentum || step.rule == Rule::kNesterov) {
      momentum = settings[0];
    } else if (step.rule == Rule::kAdagrad || step.rule == Rule::kRowwise) {
      floor = settings[0];
    } else if (step.rule == Rule::kAdam || step.rule == Rule::kAmsgrad) {
      const double t = step.steps_before + 1.0;
      rate = step.rate * std::sqrt(1 - std::pow(settings[1], t)) / (1 - std::pow(settings[0], t));
      new_share[0] = 1 - settings[0];
      new_share[1] = 1 - settings[1];
      floor = settings[2];
    } else if (step.rule == Rule::kFtrl) {
      exponent = -settings[0];
      l1 = settings[1];
      floor = 2 * settings[2] + settings[4] / step.rate;
      shrink = 2 * settings[3];
    }
  }

  W rate, decay;
  W floor = 0;  // What the rule adds to its divisor.
  W momentum = 0, new_share[2] = {}, exponent = 0, l1 = 0, shrink = 0;
};

// One vector of one row: updates the slots at `slots[i] + j`, and returns the new weights.
template <Rule kRule, class D, class V = hn::Vec<D>, class W = hn::TFromD<D>>
HWY_INLINE V Apply(D d, const Constants<W>& c, V w, V g, V squares, W* const* slots, int64_t j) {
  const auto all = [d](W value) { return hn::Set(d, value); };
  const auto get = [&](int slot) { return hn::LoadU(d, slots[slot] + j); };
  const auto set = [&](int slot, V value) {
    hn::StoreU(value, d, slots[slot] + j);
    return value;
  };
  const V rate = all(c.rate);
  if constexpr (kRule == Rule::kSgd) {
    return w - rate * g;
  } else if constexpr (kRule == Rule::kMomentum || kRule == Rule::kNesterov) {
    const V m = set(0, get(0) * all(c.momentum) - rate * g);
    return w + (kRule == Rule::kMomentum ? m : m * all(c.momentum) - rate * g);
  } else if constexpr (kRule == Rule::kAdagrad || kRule == Rule::kRowwise) {
    return w - rate * g / hn::Sqrt(set(0, get(0) + squares) + all(c.floor));
  } else if constexpr (kRule == Rule::kAdam || kRule == Rule::kAmsgrad) {
    const V m = set(0, get(0) + (g - get(0)) * all(c.new_share[0]));
    V v = set(1, get(1) + (squares - get(1)) * all(c.new_share[1]));
    if constexpr (kRule == Rule::kAmsgrad) v = set(2, hn::IfThenElse(get(2) > v, get(2), v));
    return w - m * rate / (hn::Sqrt(v) + all(c.floor));
  } else {
    const V before = Power(d, get(0), c.exponent);
    const V after = Power(d, set(0, get(0) + squares), c.exponent);
    const V z = set(1, get(1) + (g + all(c.shrink) * w - (after - before) / rate * w));
    // The divisor may be 0 where the new weight is 0, so that case is selected and not computed.
    const V pull = hn::CopySignToAbs(all(c.l1), z) - z;
    return hn::IfThenZeroElse(hn::Abs(z) <= all(c.l1), pull / (after / rate + all(c.floor)));
  }
}

struct Task {
  const TrainedTable& table;
  const TableGradient& gradient;
  const Step& step;
};

template <class T, Rule kRule>
void UpdateAs(const Task& task, int64_t begin, int64_t end) {
  using W = Wide<T>;
  const TrainedTable table = task.table;
  const Constants<W> constants(task.step);
  const int64_t dim = table.dim;
  const int num_slots = 3 - std::count(table.slots.begin(), table.slots.end(), nullptr);
  const size_t row_bytes = dim * sizeof(T), slot_bytes = table.slot_dim * sizeof(W);
  const int64_t ahead = PrefetchDistance(row_bytes + num_slots * std::max(slot_bytes, kCacheLine));
  const uint64_t step_key = Scramble(Scramble(task.step.seed) + task.step.steps_before);
  const int64_t* ids = task.gradient.uses.ids.data();
  const RowSums<W> sums(task.gradient);

  for (int64_t i = begin - std::min(ahead, end - begin), fetched = begin; i < end; ++i) {
    if (fetched < end) {
      const int64_t coming = ids[fetched++];
      PrefetchRow(table.data, coming, row_bytes);
      for (int s = 0; s < num_slots; ++s) PrefetchRow(table.slots[s], coming, slot_bytes);
    }
    if (i < begin) continue;  // The first rounds only prefetch.
    const int64_t id = ids[i];
    W* slots[3] = {};
    for (int slot = 0; slot < num_slots; ++slot) {
      slots[slot] = static_cast<W*>(table.slots[slot]) + id * table.slot_dim;
    }
    T* row = static_cast<T*>(table.data) + id * dim;
    const W* gradient = sums.OfRow(i);
    const uint32_t key = Scramble(step_key + id);
    const auto update = [&](const auto& rule) {
      ForEachVector<W>(dim, [&](auto d, int64_t j) {
        auto w = LoadWide(d, row + j);
        if (constants.decay != 0) w = w - w * hn::Set(d, constants.decay);
        w = rule(d, w, hn::LoadU(d, gradient + j), j);
        if constexpr (sizeof(T) == 2) w = RoundAtRandom<T>(d, w, key, j);
        StoreNarrow(w, d, row + j);
      });
    };

    const W mean_square = kRule == Rule::kRowwise ? Dot(gradient, gradient, dim) / dim : 0;
    if (kRule == Rule::kRowwise && table.slot_dim == 1) {
      const W rate = constants.rate / std::sqrt((*slots[0] += mean_square) + constants.floor);
      update([&](auto d, auto w, auto g, int64_t) { return w - hn::Set(d, rate) * g; });
    } else {
      update([&](auto d, auto w, auto g, int64_t j) {
        const auto squares = kRule == Rule::kRowwise ? hn::Set(d, mean_square) : g * g;
        return Apply<kRule>(d, constants, w, g, squares, slots, j);
      });
    }
  }
}

void UpdateRange(const TrainedTable& table, const TableGradient& gradient, const Step& step,
                 int64_t begin, int64_t end) {
  constexpr int kRules = static_cast<int>(Rule::kFtrl) + 1;
  WithFloatType(table.type, [&](auto element) {
    WithConstant<kRules>(static_cast<int>(step.rule) + 1, [&](auto number) {
      UpdateAs<decltype(element), static_cast<Rule>(number - 1)>({table, gradient, step}, begin,
                                                                 end);
    });
  });
}

}  // namespace
}  // namespace tf_ops::embedding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::embedding {

HWY_EXPORT(UpdateRange);

static double RowNs(const TableGradient& gradient) { return 10 + gradient.dim; }

void UpdateRows(const TrainedTable& table, const TableGradient& gradient, const Step& step,
                const Workers& workers) {
  if (step.rule == Rule::kFtrl && std::abs(step.rate) < kLeastFtrlRate) return;
  ParallelForSums(gradient, RowNs(gradient), workers, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(UpdateRange)(table, gradient, step, begin, end);
  });
}

double UpdateNs(const TableGradient& gradient) {
  return gradient.uses.ids.size() * RowNs(gradient) + gradient.uses.bags.size() * gradient.use_ns();
}

}  // namespace tf_ops::embedding
#endif  // HWY_ONCE
