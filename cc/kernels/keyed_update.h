// The part of TfOpsUpdateKeyedTables that concerns keys.
#ifndef TF_OPS_KERNELS_KEYED_UPDATE_H_
#define TF_OPS_KERNELS_KEYED_UPDATE_H_

#include <vector>

#include "cc/kernels/keyed_tables.h"
#include "cc/kernels/tables.h"
#include "cc/lib/keyed/slots.h"

namespace tf_ops::keyed {

// The first of `variables` are the tables, and then come their slots, table after table.
class KeyedUpdate {
 public:
  KeyedUpdate(const Call& call, Variables& variables)
      : call_(call), variables_(variables), tables_(call, variables) {}

  Status Add() {
    TF_OPS_TRY(tables_.AddToEdit());
    first_average_ = variables_.size();
    for (const Tensor& x : call_.InputList("averages")) TF_OPS_TRY(variables_.Add("averages", x));
    if (!has_averages() || variables_.size() - first_average_ == tables_.count()) return {};
    return InvalidArgument("averages must be an empty list, or have one for each table");
  }

  // Requires locked variables, and that each table fits its slots.
  Status Open(int slots_each, const std::vector<int64_t>& claimed_tables) {
    slots_each_ = slots_each;
    TF_OPS_TRY(CheckShape("slot_starts", call_.Input("slot_starts"), {slots_each}));
    TF_OPS_TRY(tables_.Open());
    for (int t = 0; t < tables_.count(); ++t) {
      const Tensor& params = variables_[t];
      TF_OPS_TRY(
          CheckShape("params", params, {tables_.state(t).capacity, embedding::RowSize(params)}));
      if (!has_averages()) continue;
      TF_OPS_TRY(embedding::CheckTableType(params, variables_[first_average_ + t].dtype()));
      TF_OPS_TRY(CheckShape("averages", variables_[first_average_ + t], ShapeOf(params)));
    }
    return FindLateRows(claimed_tables);
  }

  // Calls `update`, which writes `rows` of table `t`.
  void Around(int t, const Buffer<int64_t>& rows, FunctionRef<void()> update,
              const Workers& workers) const {
    const State& state = tables_.state(t);
    std::vector<RowBytes> arrays = {RowBytesOf(variables_[t])};
    std::vector<Slot> slots;
    for (int i = 0; i < slots_each_; ++i) {
      const Tensor& slot = variables_[tables_.count() + t * slots_each_ + i];
      const double start = DataOf<double>(call_.Input("slot_starts"))[i];
      slots.push_back({RowBytesOf(slot), slot.dtype() == tensorflow::DT_DOUBLE, start});
      arrays.push_back(slots.back().array);
    }
    if (has_averages()) {
      const RowBytes averages = RowBytesOf(variables_[first_average_ + t]);
      ResetAverages(arrays[0], averages, state.capacity, slots, state.is_new, workers);
    }
    ResetNewRows(rows.data(), rows.size(), slots, state.is_new, workers);
    const KeptRows kept(arrays, late_rows_[t]);
    update();
  }

  void EndSteps() {
    for (int t = 0; t < tables_.count(); ++t) tables_.editor(t).EndStep();
    tables_.Commit();
  }

 private:
  bool has_averages() const { return variables_.size() > first_average_; }

  Status FindLateRows(const std::vector<int64_t>& claimed_tables) {
    const tensorflow::OpInputList rows = call_.InputList("claimed_rows"),
                                  keys = call_.InputList("claimed_keys");
    if (static_cast<int>(claimed_tables.size()) != rows.size()) {
      return InvalidArgument("claimed_tables must be a list of ", rows.size(), ", but is ",
                             ToString(claimed_tables));
    }
    late_rows_.resize(tables_.count());
    for (int i = 0; i < rows.size(); ++i) {
      const int64_t t = claimed_tables[i];
      if (t < 0 || t >= tables_.count()) {
        return InvalidArgument("claimed_tables[", i, "] = ", t, " is no table's index");
      }
      TF_OPS_TRY(CheckShape("claimed_keys", keys[i], ShapeOf(rows[i])));
      for (const int64_t position : tables_.StalePositions(t, keys[i], rows[i])) {
        late_rows_[t].push_back(DataOf<int64_t>(rows[i])[position]);
      }
    }
    return {};
  }

  const Call& call_;
  Variables& variables_;
  KeyedTables tables_;
  int first_average_ = 0, slots_each_ = 0;
  std::vector<std::vector<int64_t>> late_rows_;  // For each table.
};

}  // namespace tf_ops::keyed

#endif  // TF_OPS_KERNELS_KEYED_UPDATE_H_
