// The ops that take an optimizer's step.
#include <algorithm>

#include "cc/base/jobs.h"
#include "cc/kernels/bag_kernel.h"
#include "cc/kernels/keyed_update.h"
#include "cc/kernels/variables.h"
#include "cc/lib/embedding/gradient.h"
#include "cc/lib/embedding/update.h"

namespace tf_ops::embedding {
namespace {

struct RuleInputs {
  std::string_view name;
  Rule rule;
  int slots;
  int settings;
};

RuleInputs RuleNamed(std::string_view name) {
  constexpr RuleInputs kRules[] = {
      {"sgd", Rule::kSgd, 0, 0},           {"momentum", Rule::kMomentum, 1, 1},
      {"nesterov", Rule::kNesterov, 1, 1}, {"adagrad", Rule::kAdagrad, 1, 1},
      {"rowwise", Rule::kRowwise, 1, 1},   {"adam", Rule::kAdam, 2, 3},
      {"amsgrad", Rule::kAmsgrad, 3, 3},   {"ftrl", Rule::kFtrl, 2, 5}};
  for (const RuleInputs& rule : kRules) {
    if (rule.name == name) return rule;
  }
  return kRules[0];  // The op's definition allows no other name.
}

// Views what all the tables of a call share, which leaves out the decay and the seed.
Status ViewStep(const Call& call, const RuleInputs& rule, Step* step) {
  for (const char* name : {"learning_rate", "steps_before"}) {
    TF_OPS_TRY(CheckRank(name, call.Input(name), 0));
  }
  TF_OPS_TRY(CheckShape("settings", call.Input("settings"), {rule.settings}));
  const Tensor& rate = call.Input("learning_rate");
  *step = {rule.rule,
           DataOf<double>(call.Input("settings")),
           rate.dtype() == tensorflow::DT_FLOAT ? *DataOf<float>(rate) : *DataOf<double>(rate),
           /*decay=*/0,
           IntegersOf(call.Input("steps_before"))[0],
           /*seed=*/0};
  return {};
}

// Adds the inputs "params" and then "slots" as the first of `variables`.
Status AddTables(const Call& call, const RuleInputs& rule, Variables& variables) {
  const tensorflow::OpInputList params = call.InputList("params"), slots = call.InputList("slots");
  if (slots.size() != rule.slots * params.size()) {
    return InvalidArgument("rule \"", rule.name, "\" takes ", rule.slots * params.size(),
                           " slots, but has ", slots.size());
  }
  for (const Tensor& handle : params) TF_OPS_TRY(variables.Add("params", handle));
  for (const Tensor& handle : slots) TF_OPS_TRY(variables.Add("a slot", handle));
  return {};
}

// Locks the variables, and views each table with its slots.
Status LockTables(const Call& call, const RuleInputs& rule, Variables& variables,
                  std::vector<TrainedTable>* tables) {
  TF_OPS_TRY(variables.Lock());
  const tensorflow::OpInputList params = call.InputList("params");
  for (int t = 0; t < params.size(); ++t) {
    const Tensor& values = variables[t];
    const DataType dtype = values.dtype();
    TF_OPS_TRY(CheckRowsOfFloats(values));
    const int64_t rows = values.dim_size(0), dim = RowSize(values);
    TrainedTable table{values.data(), FloatTypeOf(values), rows, dim, {}, dim};
    for (int i = 0; i < rule.slots; ++i) {
      const Tensor& slot = variables[params.size() + t * rule.slots + i];
      TF_OPS_TRY(CheckWideType("slots", slot.dtype(), dtype));
      const bool by_row = rule.rule == Rule::kRowwise && slot.dims() == 1;
      TF_OPS_TRY(CheckShape("a slot", slot, by_row ? Shape{rows} : ShapeOf(values)));
      table.slots[i] = slot.data();
      table.slot_dim = by_row ? 1 : dim;
    }
    tables->push_back(table);
  }
  return {};
}

// Views a gradient that has a row of `params` for each id.
Status ViewSlices(std::string_view name, const Tensor& ids, const Tensor& gradient,
                  const Tensor& params, PooledGradient* slices) {
  TF_OPS_TRY(CheckWideType("gradients", gradient.dtype(), params.dtype()));
  TF_OPS_TRY(CheckRank(name, ids, 1));
  Shape shape = ShapeOf(params);
  shape[0] = ids.NumElements();
  TF_OPS_TRY(CheckShape("gradient", gradient, shape));
  *slices = {Bags(), gradient.data(), FloatTypeOf(gradient), RowSize(params)};
  return BagsOfOne(name, IntegersOf(ids), &slices->bags);
}

class UpdateOneTable final : public Kernel {
 public:
  explicit UpdateOneTable(OpKernelConstruction* c)
      : Kernel(c),
        rule_(RuleNamed(Attribute<std::string>(c, "rule"))),
        seed_(Attribute<int64_t>(c, "seed")) {}

  Status Run(const Call& call) const override {
    Step step;
    TF_OPS_TRY(ViewStep(call, rule_, &step));
    TF_OPS_TRY(CheckRank("weight_decay", call.Input("weight_decay"), 0));
    step.decay = *DataOf<double>(call.Input("weight_decay"));
    step.seed = seed_;
    Variables variables(call, Variables::kWrite);
    std::vector<TrainedTable> tables;
    TF_OPS_TRY(AddTables(call, rule_, variables));
    TF_OPS_TRY(LockTables(call, rule_, variables, &tables));
    PooledGradient slices;
    TF_OPS_TRY(ViewSlices("ids", call.Input("ids"), call.Input("gradient"), variables[0], &slices));
    TableGradient gradient;
    TF_OPS_TRY(CollectGradient({slices}, tables[0].rows, tables[0].dim, &gradient, call.workers()));
    if (!AreDistinctRows(slices.bags.ids, tables[0].rows)) {
      return InvalidArgument("ids must be distinct and ascending");
    }
    UpdateRows(tables[0], gradient, step, call.workers());
    return {};
  }

 private:
  const RuleInputs rule_;
  const int64_t seed_;
};

class UpdateTables final : public BagKernel {
 public:
  explicit UpdateTables(OpKernelConstruction* c)
      : BagKernel(c),
        rule_(RuleNamed(Attribute<std::string>(c, "rule"))),
        seeds_(Attribute<std::vector<int64_t>>(c, "seeds")),
        table_of_(Attribute<std::vector<int64_t>>(c, "tables")),
        columns_(Attribute<std::vector<int64_t>>(c, "columns")),
        is_keyed_(c->HasAttr("claimed_tables")) {
    if (is_keyed_) claimed_tables_ = Attribute<std::vector<int64_t>>(c, "claimed_tables");
  }

  Status Run(const Call& call) const override {
    const int num_tables = call.InputList("params").size();
    TF_OPS_TRY(CheckAttributes(num_tables));
    Step shared;
    TF_OPS_TRY(ViewStep(call, rule_, &shared));
    TF_OPS_TRY(CheckShape("weight_decays", call.Input("weight_decays"), {num_tables}));
    const double* decays = DataOf<double>(call.Input("weight_decays"));
    std::vector<Bags> bags;
    TF_OPS_TRY(ViewAllBags(call, &bags));
    Variables variables(call, Variables::kWrite);
    std::vector<TrainedTable> tables;
    keyed::KeyedUpdate keyed(call, variables);
    TF_OPS_TRY(AddTables(call, rule_, variables));
    if (is_keyed_) TF_OPS_TRY(keyed.Add());
    TF_OPS_TRY(LockTables(call, rule_, variables, &tables));
    if (is_keyed_) TF_OPS_TRY(keyed.Open(rule_.slots, claimed_tables_));

    std::vector<std::vector<PooledGradient>> lookups(num_tables);
    std::vector<double> job_ns(num_tables);
    const tensorflow::OpInputList upstream = call.InputList("gradient"),
                                  ids = call.InputList("ids");
    for (int i = 0; i < count(); ++i) {
      const int t = table_of_[i];
      PooledGradient* lookup = &lookups[t].emplace_back();
      TF_OPS_TRY(columns_[i] == kSlices
                     ? ViewSlices(bags[i].name, ids[i], upstream[i], variables[t], lookup)
                     : ViewColumns(bags[i], upstream[i], columns_[i], variables[t], lookup));
      job_ns[t] += bags[i].ids.size() * 8.0;
    }

    // Every id of every table is checked before anything is written.
    std::vector<TableGradient> gradients(num_tables);
    TF_OPS_TRY(RunJobs(call.workers(), job_ns, [&](int64_t t, const Workers& workers) {
      return CollectGradient(lookups[t], tables[t].rows, tables[t].dim, &gradients[t], workers);
    }));
    for (int t = 0; t < num_tables; ++t) job_ns[t] = UpdateNs(gradients[t]);
    TF_OPS_TRY(RunJobs(call.workers(), job_ns, [&](int64_t t, const Workers& workers) {
      Step step = shared;
      step.decay = decays[t];
      step.seed = seeds_[t];
      const auto update = [&] { UpdateRows(tables[t], gradients[t], step, workers); };
      is_keyed_ ? keyed.Around(t, gradients[t].uses.ids, update, workers) : update();
      return Status();
    }));
    if (is_keyed_) keyed.EndSteps();
    return {};
  }

 private:
  static constexpr int64_t kSlices = -1;

  Status CheckAttributes(size_t num_tables) const {
    if (seeds_.size() != num_tables) {
      return InvalidArgument("seeds must be a list of ", num_tables, ", but has ", seeds_.size());
    }
    if (table_of_.size() != lookups_.size() || columns_.size() != lookups_.size()) {
      return InvalidArgument("tables and columns must be lists of ", count(), ", but are ",
                             ToString(table_of_), " and ", ToString(columns_));
    }
    int64_t last = -1;
    bool counts_up = true;
    for (int i = 0; i < count(); last = table_of_[i++]) {
      counts_up = counts_up && (table_of_[i] == last + 1 || (i > 0 && table_of_[i] == last));
      const Lookup& x = lookups_[i];
      if (x.combiner == Combiner::kMax) return InvalidArgument("combiners must not have \"max\"");
      const bool is_plain = !x.is_ragged && !x.is_weighted && !x.padding_id;
      if (columns_[i] == kSlices && !is_plain) {
        return InvalidArgument("columns[", i, "] = -1 takes no row splits, weights or padding");
      }
    }
    if (counts_up && last + 1 == static_cast<int64_t>(num_tables)) return {};
    return InvalidArgument("tables must count up from 0 to ", num_tables - 1, ", but is ",
                           ToString(table_of_));
  }

  // Views the gradient of pooled rows, which starts at `column` of the last axis.
  static Status ViewColumns(const Bags& bags, const Tensor& gradient, int64_t column,
                            const Tensor& params, PooledGradient* lookup) {
    TF_OPS_TRY(CheckRank("params", params, 2));
    TF_OPS_TRY(CheckTableType(params, gradient.dtype()));
    const int64_t dim = params.dim_size(1);
    const int64_t width = gradient.dims() > 0 ? gradient.dim_size(gradient.dims() - 1) : dim;
    TF_OPS_TRY(CheckShape("gradient", gradient, PooledShape(bags, width)));
    if (column < 0 || column > width - dim) {
      return InvalidArgument("gradient has ", width, " columns, so it lacks the ", dim,
                             " from column ", column, " on");
    }
    const int64_t offset = gradient.NumElements() > 0 ? column * DataTypeSize(params.dtype()) : 0;
    *lookup = {bags, DataOf<char>(gradient) + offset, FloatTypeOf(gradient), width};
    return {};
  }

  const RuleInputs rule_;
  const std::vector<int64_t> seeds_, table_of_, columns_;
  const bool is_keyed_;
  std::vector<int64_t> claimed_tables_;
};

TF_OPS_REGISTER_KERNEL("TfOpsUpdateRows", UpdateOneTable);
TF_OPS_REGISTER_KERNEL("TfOpsUpdateTables", UpdateTables);
TF_OPS_REGISTER_KERNEL("TfOpsUpdateKeyedTables", UpdateTables);

}  // namespace
}  // namespace tf_ops::embedding
