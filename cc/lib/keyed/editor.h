// What changes the keys of a table: admission, eviction, assignment, removal and expiry.
//
// New keys take rows in order of first occurrence: vacant ones from the lowest up, and then those
// that are longest unused. So hot keys lie together, and the same calls give the same table on any
// number of threads.
#ifndef TF_OPS_LIB_KEYED_EDITOR_H_
#define TF_OPS_LIB_KEYED_EDITOR_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "cc/base/function_ref.h"
#include "cc/base/parallel.h"
#include "cc/base/status.h"
#include "cc/base/views.h"
#include "cc/lib/keyed/counts.h"
#include "cc/lib/keyed/first_rows.h"
#include "cc/lib/keyed/index.h"
#include "cc/lib/keyed/lookup.h"
#include "cc/lib/keyed/oldest.h"
#include "cc/lib/keyed/state.h"

namespace tf_ops::keyed {

// A table or a slot, whatever its type.
struct RowBytes {
  char* data;
  int64_t row_bytes;

  char* row(int64_t i) const { return data + i * row_bytes; }
};

// It lasts from call to call, for as long as nothing else writes the state. After an exception the
// state is whole, but the editor and its index must be made anew.
class Editor {
 public:
  // Refuses state that no table can have had. Index::Build checks the keys.
  static Status Check(const State& state);

  // Requires checked state of at least one row, and the index of its keys.
  Editor(const State& state, Index* index);

  // Follows the state to other memory with the same contents.
  void Move(const State& state);

  bool is_step_running() const { return state_.counters->is_step_running != 0; }
  // From now on, the rows that the running step has used may be given away.
  void EndStep();

  // Looks up a batch for the running step, which begins here if none is running.
  //
  //   each key that is held counts as used
  //   for each other distinct key whose count has reached min_count, in order:
  //     it takes a row that the step has not used, with a first vector; or it is refused
  //   rows[i] = the row of batch.keys[i], or else kNoRow
  //
  // `occurrences` is null, or says as how many occurrences each key of the batch counts.
  void Admit(const Batch& batch, const int64_t* occurrences, const Counts& counts,
             const FirstRows& first, int64_t* rows, const Workers& workers);

  // Gives each key a row if it has none, and then its last vector. The keys count as used by the
  // last step that has ended. Returns how many were refused.
  int64_t Assign(const Batch& batch, RowBytes vectors, RowBytes table, const Workers& workers);

  // Removes keys, and clears their rows. Both return how many there were.
  int64_t Remove(const Batch& batch, RowBytes table, const Workers& workers);
  int64_t Expire(int64_t max_age, RowBytes table);

 private:
  int64_t now() const { return state_.counters->steps + 1; }

  // Gives rows to the first of some distinct keys, and refuses the rest. `fill` gets the rows
  // while they belong to no key.
  std::vector<int64_t> GiveRows(const std::vector<int64_t>& keys,
                                FunctionRef<void(const std::vector<int64_t>&)> fill);
  void Vacate(const std::vector<int64_t>& rows);
  int64_t Release(const std::vector<int64_t>& rows, RowBytes table);

  State state_;
  Index& index_;
  OldestRows oldest_;
  // The running step may still have a gradient for these vacant rows, so no key gets them yet.
  std::vector<int64_t> withheld_;
};

}  // namespace tf_ops::keyed

#endif  // TF_OPS_LIB_KEYED_EDITOR_H_
