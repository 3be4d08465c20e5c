// The ops that find, admit, assign and remove the keys of tables.
#include <algorithm>

#include "cc/base/jobs.h"
#include "cc/base/partition.h"
#include "cc/kernels/keyed_tables.h"
#include "cc/kernels/tables.h"
#include "tensorflow/core/platform/fingerprint.h"

namespace tf_ops::keyed {
namespace {

Status CheckListSize(std::string_view name, size_t given, size_t wanted) {
  if (given == wanted) return {};
  return InvalidArgument(name, " must be a list of ", wanted, ", but has ", given);
}

class FingerprintKeys final : public Kernel {
 public:
  using Kernel::Kernel;

  Status Run(const Call& call) const override {
    const Tensor& input = call.Input("strings");
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(0, ShapeOf(input), &out));
    const Strings strings = StringsOf(input);
    uint64_t* keys = DataOf<uint64_t>(*out);
    ParallelFor(call.workers(), out->NumElements(), /*item_ns=*/5, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) keys[i] = tensorflow::Fingerprint64(strings[i]);
    });
    return {};
  }
};

// An op that takes a batch of keys for each of its tables.
class BatchKernel : public Kernel {
 public:
  explicit BatchKernel(OpKernelConstruction* c)
      : Kernel(c),
        is_padded_(Attribute<std::vector<bool>>(c, "is_padded")),
        padding_keys_(Attribute<std::vector<int64_t>>(c, "padding_keys")) {}

 protected:
  Status ViewBatches(const Call& call, std::vector<Batch>* batches) const {
    const tensorflow::OpInputList keys = call.InputList("keys");
    TF_OPS_TRY(CheckListSize("is_padded", is_padded_.size(), keys.size()));
    TF_OPS_TRY(CheckListSize("padding_keys", padding_keys_.size(), keys.size()));
    for (int i = 0; i < keys.size(); ++i) {
      batches->push_back({DataOf<int64_t>(keys[i]), keys[i].NumElements(), {}});
      if (is_padded_[i]) batches->back().padding = padding_keys_[i];
    }
    return {};
  }

  // Allocates the output "rows", and estimates the work for each batch.
  static Status AllocateRows(const Call& call, std::vector<int64_t*>* rows,
                             std::vector<double>* job_ns) {
    for (const Tensor& keys : call.InputList("keys")) {
      Tensor* out = nullptr;
      TF_OPS_TRY(call.Allocate(rows->size(), ShapeOf(keys), &out));
      rows->push_back(DataOf<int64_t>(*out));
      job_ns->push_back(keys.NumElements() * kFindNs);
    }
    return {};
  }

  static void NoteFound(const Call& call, const KeyedTables& tables) {
    for (int t = 0; t < tables.count(); ++t) {
      tables.NoteFound(t, call.InputList("keys")[t], *call.context()->mutable_output(t));
    }
  }

 private:
  const std::vector<bool> is_padded_;
  const std::vector<int64_t> padding_keys_;
};

class Find final : public BatchKernel {
 public:
  using BatchKernel::BatchKernel;

  Status Run(const Call& call) const override {
    std::vector<Batch> batches;
    std::vector<int64_t*> rows;
    std::vector<double> job_ns;
    TF_OPS_TRY(ViewBatches(call, &batches));
    TF_OPS_TRY(AllocateRows(call, &rows, &job_ns));
    Variables variables(call, Variables::kRead);
    KeyedTables tables(call, variables);
    TF_OPS_TRY(tables.AddToRead());
    TF_OPS_TRY(variables.Lock());
    TF_OPS_TRY(tables.Open());
    TF_OPS_TRY(RunJobs(call.workers(), job_ns, [&](int64_t t, const Workers& workers) {
      FindKeys(tables.index(t), tables.state(t).keys, batches[t], rows[t], workers);
      return Status();
    }));
    NoteFound(call, tables);
    return {};
  }
};

// Adds the input "params" as the first of `variables`, and then the state.
Status AddTables(const Call& call, Variables& variables, KeyedTables& tables) {
  for (const Tensor& handle : call.InputList("params")) TF_OPS_TRY(variables.Add("params", handle));
  return tables.AddToEdit();
}

Status OpenTables(const Call& call, Variables& variables, KeyedTables& tables) {
  TF_OPS_TRY(variables.Lock());
  TF_OPS_TRY(tables.Open());
  for (int t = 0; t < tables.count(); ++t) {
    TF_OPS_TRY(CheckRank("keeps_step", call.InputList("keeps_step")[t], 0));
    const Tensor& params = variables[t];
    TF_OPS_TRY(CheckRank("params", params, 2));
    TF_OPS_TRY(CheckShape("params", params, {tables.state(t).capacity, params.dim_size(1)}));
    if (params.dtype() != tensorflow::DT_UINT8) TF_OPS_TRY(embedding::CheckRowsOfFloats(params));
  }
  return {};
}

// Where no optimizer ends the steps, each call ends the one before it.
Editor& EditorInStep(const Call& call, const KeyedTables& tables, int t) {
  Editor& editor = tables.editor(t);
  if (editor.is_step_running() && !*DataOf<Flag>(call.InputList("keeps_step")[t])) editor.EndStep();
  return editor;
}

class Admit final : public BatchKernel {
 public:
  explicit Admit(OpKernelConstruction* c)
      : BatchKernel(c),
        min_counts_(Attribute<std::vector<int64_t>>(c, "min_counts")),
        num_shards_(Attribute<std::vector<int64_t>>(c, "num_shards")),
        distributions_(Attribute<std::vector<std::string>>(c, "distributions")) {}

  Status Run(const Call& call) const override {
    std::vector<Batch> batches;
    std::vector<int64_t*> rows;
    std::vector<double> job_ns;
    TF_OPS_TRY(ViewBatches(call, &batches));
    const int count = batches.size();
    TF_OPS_TRY(CheckArguments(call, count));
    TF_OPS_TRY(AllocateRows(call, &rows, &job_ns));

    Variables variables(call, Variables::kWrite);
    KeyedTables tables(call, variables);
    TF_OPS_TRY(AddTables(call, variables, tables));
    int next_counts = variables.size();
    for (const Tensor& x : call.InputList("counts")) TF_OPS_TRY(variables.Add("counts", x));
    TF_OPS_TRY(OpenTables(call, variables, tables));
    std::vector<Counts> counts(count);
    std::vector<FirstRows> firsts(count);
    for (int t = 0; t < count; ++t) {
      TF_OPS_TRY(ViewFirstRows(call, t, variables[t], &firsts[t]));
      if (min_counts_[t] > 1) TF_OPS_TRY(ViewCounts(t, variables[next_counts++], &counts[t]));
    }

    const tensorflow::OpInputList occurrences = call.InputList("occurrences");
    TF_OPS_TRY(RunJobs(call.workers(), job_ns, [&](int64_t t, const Workers& workers) {
      const int64_t* times = occurrences.size() > 0 ? DataOf<int64_t>(occurrences[t]) : nullptr;
      EditorInStep(call, tables, t)
          .Admit(batches[t], times, counts[t], firsts[t], rows[t], workers);
      return Status();
    }));
    tables.Commit();
    NoteFound(call, tables);
    return {};
  }

 private:
  Status CheckArguments(const Call& call, int count) const {
    TF_OPS_TRY(CheckListSize("min_counts", min_counts_.size(), count));
    TF_OPS_TRY(CheckListSize("num_shards", num_shards_.size(), count));
    TF_OPS_TRY(CheckListSize("distributions", distributions_.size(), count));
    TF_OPS_TRY(CheckShape("offsets_and_scales", call.Input("offsets_and_scales"), {count, 2}));
    const tensorflow::OpInputList keys = call.InputList("keys"),
                                  occurrences = call.InputList("occurrences");
    if (occurrences.size() > 0) TF_OPS_TRY(CheckListSize("occurrences", occurrences.size(), count));
    int counted = 0;
    for (int t = 0; t < count; ++t) {
      for (const auto& [name, x] :
           {std::pair("min_counts", min_counts_[t]), std::pair("num_shards", num_shards_[t])}) {
        if (x < 1 || x > INT32_MAX) {
          return InvalidArgument(name, "[", t, "] = ", x, " is not in [1, 2^31)");
        }
      }
      counted += min_counts_[t] > 1;
      if (occurrences.size() == 0) continue;
      TF_OPS_TRY(CheckShape("occurrences", occurrences[t], ShapeOf(keys[t])));
    }
    return CheckListSize("counts", call.InputList("counts").size(), counted);
  }

  Status ViewFirstRows(const Call& call, int t, const Tensor& params, FirstRows* first) const {
    // These are in the order of Distribution.
    constexpr std::string_view kNames[] = {"constant", "uniform", "normal", "truncated_normal"};
    const auto* name = std::find(std::begin(kNames), std::end(kNames), distributions_[t]);
    if (name == std::end(kNames)) {
      return InvalidArgument("there is no distribution \"", distributions_[t], "\"");
    }
    TF_OPS_TRY(embedding::CheckRowsOfFloats(params));
    const double* numbers = DataOf<double>(call.Input("offsets_and_scales")) + 2 * t;
    *first = {static_cast<Distribution>(name - kNames),
              numbers[0],
              numbers[1],
              params.data(),
              FloatTypeOf(params),
              params.dim_size(1)};
    return {};
  }

  Status ViewCounts(int t, const Tensor& words, Counts* counts) const {
    TF_OPS_TRY(CheckRank("counts", words, 2));
    const int64_t blocks = words.dim_size(0);
    if (words.dtype() != tensorflow::DT_INT64 || blocks < 1 || blocks > UINT32_MAX) {
      return InvalidArgument("counts must be int64 with rows in [1, 2^32), but is ",
                             DataTypeString(words.dtype()), " with ", blocks);
    }
    *counts = {DataOf<uint64_t>(words), blocks, min_counts_[t], num_shards_[t]};
    return CheckShape("counts", words, {blocks, BitWidth(min_counts_[t] - 1)});
  }

  const std::vector<int64_t> min_counts_, num_shards_;
  const std::vector<std::string> distributions_;
};

// An op that edits one table, and gives a count.
class EditKernel : public Kernel {
 public:
  using Kernel::Kernel;

 protected:
  virtual Status Check(const Call& call, const Tensor& params) const = 0;
  virtual int64_t Edit(const Call& call, Editor& editor, const Batch& batch,
                       RowBytes table) const = 0;

 private:
  Status Run(const Call& call) const final {
    const Tensor& keys = call.Input("keys");
    TF_OPS_TRY(CheckRank("keys", keys, 1));
    Tensor* count = nullptr;
    TF_OPS_TRY(call.Allocate(0, {}, &count));
    Variables variables(call, Variables::kWrite);
    KeyedTables tables(call, variables);
    TF_OPS_TRY(AddTables(call, variables, tables));
    TF_OPS_TRY(OpenTables(call, variables, tables));
    TF_OPS_TRY(Check(call, variables[0]));
    const Batch batch{DataOf<int64_t>(keys), keys.NumElements(), {}};
    *DataOf<int64_t>(*count) =
        Edit(call, EditorInStep(call, tables, 0), batch, RowBytesOf(variables[0]));
    tables.Commit();
    return {};
  }
};

class Assign final : public EditKernel {
 public:
  using EditKernel::EditKernel;

  Status Check(const Call& call, const Tensor& params) const override {
    const Tensor& vectors = call.Input("vectors");
    TF_OPS_TRY(embedding::CheckTableType(params, vectors.dtype()));
    return CheckShape("vectors", vectors, {call.Input("keys").NumElements(), params.dim_size(1)});
  }

  int64_t Edit(const Call& call, Editor& editor, const Batch& batch,
               RowBytes table) const override {
    return editor.Assign(batch, RowBytesOf(call.Input("vectors")), table, call.workers());
  }
};

class Remove final : public EditKernel {
 public:
  using EditKernel::EditKernel;

  Status Check(const Call& call, const Tensor&) const override {
    return CheckRank("max_age", call.Input("max_age"), 0);
  }

  int64_t Edit(const Call& call, Editor& editor, const Batch& batch,
               RowBytes table) const override {
    const int64_t max_age = *DataOf<int64_t>(call.Input("max_age"));
    const int64_t removed = editor.Remove(batch, table, call.workers());
    return removed + (max_age < 0 ? 0 : editor.Expire(max_age, table));
  }
};

TF_OPS_REGISTER_KERNEL("TfOpsFingerprintKeys", FingerprintKeys);
TF_OPS_REGISTER_KERNEL("TfOpsFindKeys", Find);
TF_OPS_REGISTER_KERNEL("TfOpsAdmitKeys", Admit);
TF_OPS_REGISTER_KERNEL("TfOpsAssignKeys", Assign);
TF_OPS_REGISTER_KERNEL("TfOpsRemoveKeys", Remove);

}  // namespace
}  // namespace tf_ops::keyed
