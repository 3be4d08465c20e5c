#include "cc/kernels/keyed_tables.h"

#include <cstring>
#include <mutex>

#include "cc/kernels/keyed_found.h"
#include "cc/kernels/tables.h"

namespace tf_ops::keyed {

struct Derived {
  Index index;
  std::optional<Editor> editor;  // A table that only serves never needs one.
  FoundRows found;

  // Where the state lay when the above were last in step with it. TensorFlow never writes into a
  // tensor that has a second owner, so holding the counters makes it give them other memory at any
  // assignment. Loaders therefore assign the counters last.
  Tensor counters;
  // A scatter is the exception, and writes in place. So the values are compared too.
  Counters values{};
  const void* keys = nullptr;
  const void* last_used = nullptr;
  int64_t capacity = 0;

  void NoteState(const State& state, const Tensor& own_counters) {
    counters = own_counters;
    values = *state.counters;
    keys = state.keys;
    last_used = state.last_used;
    capacity = state.capacity;
  }
};

namespace {

constexpr const char* kNames[] = {"table_keys", "counters", "last_used", "is_new"};  // As in Part.

// It belongs to the variable "table_keys". Readers share that one's lock, so they need this one.
struct Cache {
  std::mutex mutex;
  std::shared_ptr<Derived> derived;
};

Status CheckVector(std::string_view name, const Tensor& array, tensorflow::DataType dtype,
                   int64_t size) {
  if (array.dtype() == dtype) return CheckShape(name, array, {size});
  return InvalidArgument(name, " must be ", DataTypeString(dtype), ", but is ",
                         DataTypeString(array.dtype()));
}

Status AsCorrupt(const Status& status) {
  if (status.ok()) return {};
  return InvalidArgument("the state of a keyed table is corrupt: ", status.message(),
                         "; load all of its weights from one file");
}

// `derived` is null where nothing is known of the table but `held`.
std::vector<int64_t> Stale(const Derived* derived, const Tensor& held, const Tensor& keys,
                           const Tensor& rows, const Workers& workers) {
  if (derived && derived->found.AreIntact(keys, rows, derived->values)) return {};
  const auto row_of_zero = derived ? std::optional(derived->values.row_of_zero) : std::nullopt;
  return StalePositions(DataOf<int64_t>(held), held.NumElements(), row_of_zero,
                        DataOf<int64_t>(keys), DataOf<int64_t>(rows), rows.NumElements(), workers);
}

}  // namespace

Status CheckTableKeys(const Tensor& keys, int64_t rows) {
  return CheckVector("table_keys", keys, tensorflow::DT_INT64, rows);
}

std::vector<int64_t> StalePositions(const Variables& variables, int i, const Tensor& keys,
                                    const Tensor& rows, const Workers& workers) {
  const std::shared_ptr<Cache> cache = variables.Attachment<Cache>(i);
  std::unique_lock lock(cache->mutex);
  const bool is_current = cache->derived && cache->derived->keys == variables[i].data();
  const std::shared_ptr<const Derived> derived = is_current ? cache->derived : nullptr;
  lock.unlock();
  return Stale(derived.get(), variables[i], keys, rows, workers);
}

RowBytes RowBytesOf(const Tensor& array) {
  return {DataOf<char>(array), embedding::RowSize(array) * DataTypeSize(array.dtype())};
}

Status KeyedTables::Add(bool edits) {
  edits_ = edits;
  first_ = variables_.size();
  count_ = call_.InputList(kNames[kKeys]).size();
  for (int part = kKeys; part <= (edits ? kIsNew : kCounters); ++part) {
    for (const Tensor& handle : call_.InputList(kNames[part])) {
      TF_OPS_TRY(variables_.Add(kNames[part], handle));
    }
  }
  return {};
}

Status KeyedTables::View(int table, State* state) const {
  const auto part = [&](Part x) -> const Tensor& { return variables_[Position(table, x)]; };
  const int64_t capacity = part(kKeys).NumElements();
  TF_OPS_TRY(CheckTableKeys(part(kKeys), capacity));
  if (capacity < 1 || capacity > kMostRows) {
    return InvalidArgument("table_keys has ", capacity, " rows, which is not in [1, 2^31)");
  }
  constexpr int64_t kWords = sizeof(Counters) / sizeof(int64_t);
  TF_OPS_TRY(CheckVector("counters", part(kCounters), tensorflow::DT_INT64, kWords));
  *state = {capacity, DataOf<int64_t>(part(kKeys)), {}, {}, DataOf<Counters>(part(kCounters))};
  if (!edits_) return {};
  TF_OPS_TRY(CheckVector("last_used", part(kLastUsed), tensorflow::DT_INT64, capacity));
  TF_OPS_TRY(CheckVector("is_new", part(kIsNew), tensorflow::DT_INT8, capacity));
  state->last_used = DataOf<int64_t>(part(kLastUsed));
  state->is_new = DataOf<int8_t>(part(kIsNew));
  return {};
}

Status KeyedTables::Derive(int table) {
  const State& state = states_[table];
  const auto found_at = [&](Part x) { return variables_.data_when_locked(Position(table, x)); };
  const std::shared_ptr<Cache> cache = variables_.Attachment<Cache>(Position(table, kKeys));
  std::lock_guard lock(cache->mutex);
  std::shared_ptr<Derived>& derived = cache->derived;
  if (!derived || derived->counters.data() != found_at(kCounters) ||
      derived->keys != found_at(kKeys) || derived->capacity != state.capacity ||
      std::memcmp(&derived->values, state.counters, sizeof(Counters)) != 0) {
    derived = nullptr;  // The old index is freed before the new one is built.
    const auto built = std::make_shared<Derived>();
    TF_OPS_TRY(AsCorrupt(built->index.Build(state.held(), state.counters->size)));
    built->NoteState(state, variables_[Position(table, kCounters)]);
    derived = built;
  }
  derived_.push_back(derived);
  if (!edits_) return {};
  derived->keys = nullptr;  // Commit makes it valid again.
  if (derived->editor && derived->last_used == found_at(kLastUsed)) {
    derived->editor->Move(state);
    return {};
  }
  TF_OPS_TRY(AsCorrupt(Editor::Check(state)));
  derived->editor.emplace(state, &derived->index);
  return {};
}

Status KeyedTables::Open() {
  states_.resize(count_);
  for (int table = 0; table < count_; ++table) {
    TF_OPS_TRY(View(table, &states_[table]));
    TF_OPS_TRY(Derive(table));
  }
  return {};
}

void KeyedTables::Commit() {
  for (int table = 0; table < count_; ++table) {
    derived_[table]->NoteState(states_[table], variables_[Position(table, kCounters)]);
  }
}

void KeyedTables::NoteFound(int table, const Tensor& keys, const Tensor& rows) const {
  derived_[table]->found.Note(keys, rows, *states_[table].counters);
}

std::vector<int64_t> KeyedTables::StalePositions(int table, const Tensor& keys,
                                                 const Tensor& rows) const {
  const Tensor& held = variables_[Position(table, kKeys)];
  return Stale(derived_[table].get(), held, keys, rows, call_.workers());
}

const Index& KeyedTables::index(int table) const { return derived_[table]->index; }
Editor& KeyedTables::editor(int table) const { return *derived_[table]->editor; }

}  // namespace tf_ops::keyed
