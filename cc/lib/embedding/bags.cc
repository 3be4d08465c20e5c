#include "cc/lib/embedding/bags.h"

#include <atomic>

namespace tf_ops::embedding {

Status CheckIds(const Bags& bags, int64_t table_rows) {
  for (int64_t i = 0; i < bags.ids.size(); ++i) {
    const int64_t id = bags.ids[i];
    if (!InTable(id, table_rows) && !bags.IsPadding(id)) {
      return InvalidArgument(bags.name, bags.rows.Where(i), " = ", id, " is not in [0, ",
                             table_rows, ")");
    }
  }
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
