#include "cc/lib/embedding/bags.h"

#include <atomic>

namespace tf_ops::embedding {
namespace {

// The id at `position` as its user would index it, such as "ids[7, 2]".
std::string Place(const Bags& bags, int64_t position) {
  constexpr std::string_view kColumn = "ids[:";
  if (bags.name.substr(0, kColumn.size()) != kColumn) {
    return Concat(bags.name, bags.rows.Where(position));
  }
  return Concat("ids[", position, bags.name.substr(kColumn.size()));
}

}  // namespace

Status CheckIds(const Bags& bags, int64_t table_rows) {
  for (int64_t i = 0; i < bags.ids.size(); ++i) {
    const int64_t id = bags.ids[i];
    if (!InTable(id, table_rows) && !bags.IsPadding(id)) {
      return InvalidArgument(Place(bags, i), " = ", id, " is not in [0, ", table_rows, ")");
    }
  }
  return {};
}

bool AreDistinctRows(Integers ids, int64_t table_rows) {
  int64_t previous = -1;
  for (int64_t i = 0; i < ids.size(); previous = ids[i++]) {
    if (ids[i] <= previous) return false;
  }
  return previous < table_rows;
}

Status BagsOfOne(std::string_view name, Integers ids, Bags* bags) {
  *bags = {};
  bags->ids = ids;
  bags->name = name;
  TF_OPS_TRY(Rows::Dense(name, {ids.size()}, 1, &bags->rows));
  bags->rows.set_values_name("[..., None]");
  return {};
}

Status ParallelForBags(const Table& table, const Bags& bags, const Workers& workers,
                       FunctionRef<bool(int64_t, int64_t)> task) {
  std::atomic<bool> ok = true;
  ParallelForRows(workers, bags.rows, table.row_ns(), [&](int64_t begin, int64_t end) {
    if (!task(begin, end)) ok = false;
  });
  return ok ? Status() : CheckIds(bags, table.rows);
}

}  // namespace tf_ops::embedding
