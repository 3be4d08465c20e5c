// Variables seen as the state of keyed tables, with the index that is kept between calls.
#ifndef TF_OPS_KERNELS_KEYED_TABLES_H_
#define TF_OPS_KERNELS_KEYED_TABLES_H_

#include <memory>
#include <vector>

#include "cc/kernels/kernel.h"
#include "cc/kernels/variables.h"
#include "cc/lib/keyed/editor.h"

namespace tf_ops::keyed {

// What has been derived from one table's state.
struct Derived;

// Checks the variable "table_keys" of a table that has `rows` rows.
Status CheckTableKeys(const Tensor& keys, int64_t rows);

// The positions of `rows` that no longer have `keys`, for an op that has locked "table_keys" as its
// ith variable, but lacks the counters. The op that found the rows has cached the counters.
std::vector<int64_t> StalePositions(const Variables& variables, int i, const Tensor& keys,
                                    const Tensor& rows, const Workers& workers);

RowBytes RowBytesOf(const Tensor& array);

// The keyed tables of one call: the inputs "table_keys" and "counters", and to edit them also
// "last_used" and "is_new". An index is built again whenever something else has assigned the
// counters.
class KeyedTables {
 public:
  KeyedTables(const Call& call, Variables& variables) : call_(call), variables_(variables) {}

  // Adds the state to the variables. Call one of these before they are locked.
  Status AddToRead() { return Add(/*edits=*/false); }
  Status AddToEdit() { return Add(/*edits=*/true); }

  // Checks the locked state, and builds what is out of date.
  Status Open();
  // Notes that the edits are whole. Otherwise the next call builds the index again.
  void Commit();

  // Tells later ops that `rows` has the row of each of `keys`, as the table is now.
  void NoteFound(int table, const Tensor& keys, const Tensor& rows) const;
  // The positions of `rows` that no longer have `keys`. Requires that nothing was edited yet.
  std::vector<int64_t> StalePositions(int table, const Tensor& keys, const Tensor& rows) const;

  int count() const { return count_; }
  const State& state(int table) const { return states_[table]; }
  const Index& index(int table) const;
  Editor& editor(int table) const;

 private:
  enum Part { kKeys, kCounters, kLastUsed, kIsNew };

  Status Add(bool edits);
  int Position(int table, Part part) const { return first_ + part * count_ + table; }
  Status View(int table, State* state) const;
  Status Derive(int table);

  const Call& call_;
  Variables& variables_;
  bool edits_ = false;
  int first_ = 0, count_ = 0;
  std::vector<State> states_;
  std::vector<std::shared_ptr<Derived>> derived_;
};

}  // namespace tf_ops::keyed

#endif  // TF_OPS_KERNELS_KEYED_TABLES_H_
