#include "cc/base/jobs.h"
#include "cc/lib/embedding/dots.h"
#include "cc/lib/embedding/gradient.h"
#include "cc/lib/embedding/pool.h"
#include "cc/lib/embedding/quantize.h"
#include "cc/lib/embedding/winners.h"
#include "tests/cc/fuzz/embedding/embedding.h"

namespace tf_ops::embedding {
namespace {

// A sum, and the size of its terms, which bounds its rounding error.
struct Sum {
  void Add(double term) { value += term, size += std::abs(term), ++terms; }
  double slack(double epsilon) const { return size * (terms + 2) * epsilon; }

  double value = 0, size = 0;
  int terms = 0;
};

// Bags of ids, of which some may be outside a table of `table_rows`.
struct Lookup {
  Lookup(Choices& choices, const Matrix& table, int64_t table_rows, FloatType weight_type)
      : layout(Draw(choices)), weights(choices, weight_type, layout.size, table.range) {
    bags.rows = layout.rows;
    bags.combiner = static_cast<Combiner>(choices.Below(4));
    if (choices.Coin() && bags.combiner != Combiner::kMax) bags.weights = weights.data();
    if (choices.Coin())
      bags.padding_id = choices.Coin() ? choices.Between(-1, 2) : choices.Extreme();
    const int64_t step = std::max<int64_t>(table_rows / 5, 1);
    std::vector<int64_t> values = Drawn(layout.size, [&] {
      const bool pads = bags.padding_id && choices.OneIn(4);
      return pads ? *bags.padding_id : step * choices.Below(std::clamp<int64_t>(table_rows, 1, 5));
    });
    if (layout.size > 0 && choices.OneIn(10)) {
      const int64_t id = choices.Coin() ? table_rows : choices.Extreme();
      values[choices.Below(layout.size)] = id;
    }
    ids = IntegerArray(choices, values);
    bags.ids = ids.view();
    for (int64_t i = 0; i < layout.size; ++i)
      valid &= !Counts(i) || (0 <= ids[i] && ids[i] < table_rows);
  }

  static Layout Draw(Choices& choices) {
    const int64_t count = choices.Size(3, 8);
    return {choices, count, choices.Size(4, 12)};
  }
  bool Counts(int64_t i) const { return ids[i] != bags.padding_id; }
  double Weight(int64_t i) const { return bags.weights ? weights[i] : 1; }

  double DivisorOf(int64_t bag) const {
    if (bags.combiner == Combiner::kSum) return 1;
    const bool root = bags.combiner == Combiner::kSqrtN;
    double total = 0;
    for (int64_t i = layout.start(bag); i < layout.end(bag); ++i) {
      if (Counts(i)) total += Weight(i) * (root ? Weight(i) : 1);
    }
    return total == 0 ? INFINITY : root ? std::sqrt(total) : total;
  }

  // The first position with the greatest value_of(id), where NaN is the greatest. Or -1.
  template <class ValueOf>
  int64_t Winner(int64_t bag, const ValueOf& value_of) const {
    int64_t winner = -1;
    for (int64_t i = layout.start(bag); i < layout.end(bag); ++i) {
      if (!Counts(i) || (winner >= 0 && std::isnan(value_of(ids[winner])))) continue;
      if (winner < 0 || !(value_of(ids[i]) <= value_of(ids[winner]))) winner = i;
    }
    return winner;
  }

  // Checks that the call was refused exactly if an id is bad. Returns whether there is a result.
  bool Accepts(const Status& status) const {
    EXPECT(status.code() == (valid ? Status::kOk : Status::kInvalidArgument));
    return valid && status.ok();
  }

  Layout layout;
  Floats weights;
  IntegerArray ids;
  Bags bags;
  bool valid = true;
};

// `values` are those of `table`. Any of them may be off by rounding a number of size `reach`.
template <class Values>
void ComparePooled(const Lookup& lookup, const Values& values, int64_t dim, double reach,
                   const Floats& out) {
  for (int64_t bag = 0; bag < lookup.layout.count; ++bag) {
    const double divisor = lookup.DivisorOf(bag);
    for (int64_t j = 0; j < dim; ++j) {
      const auto value_of = [&](int64_t id) { return values[id * dim + j]; };
      if (lookup.bags.combiner == Combiner::kMax) {
        const int64_t winner = lookup.Winner(bag, value_of);
        EXPECT(Within(out[bag * dim + j], winner < 0 ? 0 : value_of(lookup.ids[winner]),
                      reach * 0x1p-21));
        continue;
      }
      Sum sum;
      for (int64_t i = lookup.layout.start(bag); i < lookup.layout.end(bag); ++i) {
        if (!lookup.Counts(i)) continue;
        sum.Add(lookup.Weight(i) * value_of(lookup.ids[i]));
        if (reach > 0) sum.size += std::abs(lookup.Weight(i)) * reach;
      }
      EXPECT(out.Holds(bag * dim + j, sum.value / divisor,
                       sum.slack(out.wide_epsilon()) / std::abs(divisor)));
    }
  }
}

void CheckPool(Choices& choices, const Workers& workers) {
  const Matrix table(choices);
  const Lookup lookup(choices, table, table.rows, table.values.wide_type());
  // The bags are pooled as one job or as two equal ones, to cover RunJobs as a grouped op uses it.
  std::vector<Floats> outs(choices.Between(1, 2),
                           Floats(table.type, lookup.layout.count * table.dim));
  const std::vector<double> job_ns = Drawn(outs.size(), [&] { return 10.0 * choices.Below(256); });
  const Status status = RunJobs(workers, job_ns, [&](int64_t i, const Workers& own) {
    return PoolBags(table.view(), lookup.bags, outs[i].data(), own);
  });
  if (!lookup.Accepts(status) || table.is_wild()) return;
  for (const Floats& out : outs) ComparePooled(lookup, table.values, table.dim, 0, out);
}

void CheckQuantizedPool(Choices& choices, const Workers& workers) {
  const Matrix table(choices);
  if (table.dim == 0) return;
  Table packed{nullptr, FloatType::kFloat32, table.rows, table.dim, choices.Pick({8, 4})};
  std::vector<uint8_t> bytes =
      Drawn(table.rows * packed.row_bytes(), [&]() -> uint8_t { return choices.Bits(1); });
  packed.data = bytes.data();
  const bool has_meaning = table.range == Range::kPlain;
  if (has_meaning) EXPECT(QuantizeTable(table.view(), packed.bits, bytes.data(), workers).ok());
  const Lookup lookup(choices, table, table.rows, FloatType::kFloat32);
  Floats out(FloatType::kFloat32, lookup.layout.count * table.dim);
  if (lookup.Accepts(PoolBags(packed, lookup.bags, out.data(), workers)) && has_meaning) {
    ComparePooled(lookup, Dequantized(packed), table.dim, /*reach=*/16, out);
  }
}

void CheckDots(Choices& choices, const Workers& workers) {
  const Matrix table(choices);
  const Lookup lookup(choices, table, table.rows, table.values.wide_type());
  const Floats gradient(choices, table.type, lookup.layout.count * table.dim, table.range);
  Floats dots(table.values.wide_type(), lookup.layout.size);
  const Status status =
      DotWithBags(table.view(), lookup.bags, gradient.data(), dots.data(), workers);
  if (!lookup.Accepts(status) || table.is_wild()) return;
  for (int64_t i = 0; i < lookup.layout.size; ++i) {
    const int64_t bag = lookup.layout.rows.RowOf(i);
    Sum sum;
    for (int64_t j = 0; lookup.Counts(i) && j < table.dim; ++j) {
      sum.Add(table.values[lookup.ids[i] * table.dim + j] * gradient[bag * table.dim + j]);
    }
    EXPECT(dots.Holds(i, sum.value, sum.slack(dots.epsilon())));
  }
}

std::vector<int64_t> CheckedWinners(const Matrix& table, const Lookup& lookup,
                                    const Workers& workers) {
  std::vector<int64_t> winners(lookup.layout.count * table.dim);
  if (!lookup.Accepts(FindWinners(table.view(), lookup.bags, winners.data(), workers))) return {};
  for (size_t k = 0; k < winners.size(); ++k) {
    const auto value_of = [&](int64_t id) { return table.values[id * table.dim + k % table.dim]; };
    EXPECT(winners[k] == lookup.Winner(k / table.dim, value_of));
  }
  return winners;
}

void CheckGradient(Choices& choices, const Workers& workers) {
  const Matrix table(choices);
  // A gradient needs only the table's shape, which may be anything.
  const int64_t table_rows = choices.OneIn(4) ? choices.Extreme() & INT64_MAX : table.rows;
  const Lookup lookup(choices, table, table_rows, table.values.wide_type());
  const bool routes = lookup.bags.combiner == Combiner::kMax;
  if (routes && table_rows != table.rows) return;
  const std::vector<int64_t> winners =
      routes ? CheckedWinners(table, lookup, workers) : std::vector<int64_t>();
  const int64_t dim = table.dim, bags = lookup.layout.count;
  const Floats gradient(choices, table.type, bags * dim, table.range);
  // A table that several features share has several lookups. Copies of one stand in for them.
  const int copies = routes || choices.Coin() ? 1 : choices.Between(2, 3);
  const std::vector<PooledGradient> lookups(copies,
                                            {lookup.bags, gradient.data(), table.type, dim});
  TableGradient sorted;
  const Transpose& transpose = sorted.uses;
  if (!lookup.Accepts(routes ? TransposeBags({lookup.bags}, table_rows, &sorted.uses, workers)
                             : CollectGradient(lookups, table_rows, dim, &sorted, workers))) {
    return;
  }

  std::vector<int64_t> rows;
  for (int64_t i = 0; i < lookup.layout.size; ++i) {
    if (lookup.Counts(i)) rows.push_back(lookup.ids[i]);
  }
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  EXPECT(std::equal(rows.begin(), rows.end(), transpose.ids.data(),
                    transpose.ids.data() + transpose.ids.size()));

  const Table upstream{gradient.data(), table.type, bags, dim};
  Floats out(table.type, transpose.ids.size() * dim);
  if (routes) {
    RouteToWinners(upstream, winners.data(), transpose, out.data(), workers);
  } else {
    WriteRows(sorted, table.type, out.data(), workers);
  }
  if (table.is_wild()) return;
  std::vector<Sum> sums(rows.size() * dim);
  for (int64_t i = 0; i < lookup.layout.size; ++i) {
    if (!lookup.Counts(i)) continue;
    const int64_t bag = lookup.layout.rows.RowOf(i);
    const int64_t row = std::find(rows.begin(), rows.end(), lookup.ids[i]) - rows.begin();
    const double share = routes ? 1 : lookup.Weight(i) / lookup.DivisorOf(bag);
    for (int64_t j = 0; j < dim; ++j) {
      if (routes && winners[bag * dim + j] != i) continue;
      for (int n = 0; n < copies; ++n) sums[row * dim + j].Add(share * gradient[bag * dim + j]);
    }
  }
  for (size_t k = 0; k < sums.size(); ++k) {
    EXPECT(out.Holds(k, sums[k].value, sums[k].slack(out.wide_epsilon())));
  }
}

}  // namespace

void CheckCall(Choices& choices, const Workers& workers) {
  choices.Pick({CheckPool, CheckPool, CheckQuantizedPool, CheckDots, CheckGradient, CheckQuantize,
                CheckUpdate})(choices, workers);
}

}  // namespace tf_ops::embedding

void tf_ops::CheckFamily(Choices& choices, const Workers& workers) {
  embedding::CheckCall(choices, workers);
}
