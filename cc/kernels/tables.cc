// The ops that write tables: training and quantizing.
#include "cc/kernels/tables.h"

#include <algorithm>

#include "cc/kernels/variables.h"
#include "cc/lib/embedding/quantize.h"
#include "cc/lib/embedding/transpose.h"
#include "cc/lib/embedding/update.h"

namespace tf_ops::embedding {
namespace {

class Quantize final : public Kernel {
 public:
  explicit Quantize(OpKernelConstruction* c)
      : Kernel(c), dtype_(Attribute<DataType>(c, "dtype")), bits_(Attribute<int>(c, "bits")) {}

  Status Run(const Call& call) const override {
    TF_OPS_TRY(CheckBits(bits_));
    Variables params(call, Variables::kRead);
    TF_OPS_TRY(params.Add("params", call.Input("params")));
    TF_OPS_TRY(params.Lock());
    Table table;
    TF_OPS_TRY(ViewTable(params[0], dtype_, &table));
    if (table.dim < 1 || table.dim > INT32_MAX) {
      return InvalidArgument("params has ", table.dim, " columns, which is not in [1, 2^31)");
    }
    const Table packed{nullptr, table.type, table.rows, table.dim, bits_};
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(0, {packed.rows, packed.row_bytes()}, &out));
    return QuantizeTable(table, bits_, DataOf<uint8_t>(*out), call.workers());
  }

 private:
  const DataType dtype_;
  const int bits_;
};

// Whether the ids ascend strictly within [0, rows).
bool AreDistinctRows(Integers ids, int64_t rows) {
  int64_t previous = -1;
  for (int64_t i = 0; i < ids.size(); previous = ids[i++]) {
    if (ids[i] <= previous) return false;
  }
  return previous < rows;
}

Status CheckFlatIds(std::string_view name, Integers ids, int64_t rows) {
  Bags bag;
  bag.ids = ids;
  bag.name = name;
  TF_OPS_TRY(Rows::Dense(name, {}, ids.size(), &bag.rows));
  return CheckIds(bag, rows);
}

// Returns the number of values in one row. The array must have at least one row.
int64_t RowSize(const Tensor& array) { return array.NumElements() / array.dim_size(0); }

class SumRows final : public Kernel {
 public:
  explicit SumRows(OpKernelConstruction* c)
      : Kernel(c), ids_name_(Attribute<std::string>(c, "ids_name")) {}

  Status Run(const Call& call) const override {
    const Tensor &ids = call.Input("ids"), &gradient = call.Input("gradient");
    TF_OPS_TRY(CheckRank("num_rows", call.Input("num_rows"), 0));
    const int64_t rows = IntegersOf(call.Input("num_rows"))[0];
    if (rows < 0) return InvalidArgument("num_rows = ", rows, " is negative");
    if (gradient.dims() == 0) return InvalidArgument("gradient must have rows, but is a scalar");
    TF_OPS_TRY(CheckShape(ids_name_, ids, {gradient.dim_size(0)}));
    // The gradient of a bag already has distinct, ascending ids, so it passes through.
    if (AreDistinctRows(IntegersOf(ids), rows)) {
      call.context()->set_output(0, ids);
      call.context()->set_output(1, gradient);
      return {};
    }

    // Summing by id is the same as taking the gradient of bags that hold one id each.
    Bags bags;
    bags.ids = IntegersOf(ids);
    TF_OPS_TRY(CheckFlatIds(ids_name_, bags.ids, rows));
    TF_OPS_TRY(Rows::Dense(ids_name_, {bags.ids.size()}, 1, &bags.rows));
    Transpose transpose;
    TF_OPS_TRY(TransposeBags(bags, rows, &transpose, call.workers()));
    TF_OPS_TRY(call.OutputIndices(0, transpose.ids, transpose.ids[transpose.ids.size() - 1]));
    Shape shape = ShapeOf(gradient);
    shape[0] = transpose.ids.size();
    Tensor* out = nullptr;
    TF_OPS_TRY(call.Allocate(1, shape, &out));
    const Table values{gradient.data(), FloatTypeOf(gradient), bags.ids.size(), RowSize(gradient)};
    return PoolTranspose(values, bags, transpose, out->data(), call.workers());
  }

 private:
  const std::string ids_name_;
};

struct RuleInputs {
  std::string_view name;
  Rule rule;
  int slots;
  int settings;
};

constexpr RuleInputs kRules[] = {
    {"sgd", Rule::kSgd, 0, 0},           {"momentum", Rule::kMomentum, 1, 1},
    {"nesterov", Rule::kNesterov, 1, 1}, {"adagrad", Rule::kAdagrad, 1, 1},
    {"rowwise", Rule::kRowwise, 1, 1},   {"adam", Rule::kAdam, 2, 3},
    {"amsgrad", Rule::kAmsgrad, 3, 3},   {"ftrl", Rule::kFtrl, 2, 5}};

class Update final : public Kernel {
 public:
  explicit Update(OpKernelConstruction* c) : Kernel(c), seed_(Attribute<int64_t>(c, "seed")) {
    const auto name = Attribute<std::string>(c, "rule");
    for (const RuleInputs& rule : kRules) {
      if (rule.name == name) rule_ = rule;
    }
  }

  Status Run(const Call& call) const override {
    Step step;
    TF_OPS_TRY(ViewStep(call, &step));
    const tensorflow::OpInputList slots = call.InputList("slots");
    if (slots.size() != rule_.slots) {
      return InvalidArgument("rule \"", rule_.name, "\" takes ", rule_.slots, " slots, but has ",
                             slots.size());
    }
    Variables variables(call, Variables::kWrite);
    TF_OPS_TRY(variables.Add("params", call.Input("params")));
    for (const Tensor& slot : slots) TF_OPS_TRY(variables.Add("a slot", slot));
    TF_OPS_TRY(variables.Lock());

    const Tensor &params = variables[0], &gradient = call.Input("gradient");
    TF_OPS_TRY(CheckRows(params, call.Input("ids"), gradient));
    const Integers ids = IntegersOf(call.Input("ids"));
    if (ids.size() == 0) return {};
    const int64_t rows = params.dim_size(0), dim = RowSize(params);
    TrainedTable table{params.data(), FloatTypeOf(params), rows, dim, {}, dim};
    for (int i = 0; i < rule_.slots; ++i) {
      const Tensor& slot = variables[1 + i];
      TF_OPS_TRY(CheckWideType("slots", slot.dtype(), params.dtype()));
      const bool by_row = rule_.rule == Rule::kRowwise && slot.dims() == 1;
      TF_OPS_TRY(CheckShape("a slot", slot, by_row ? Shape{rows} : ShapeOf(params)));
      table.slots[i] = slot.data();
      table.slot_dim = by_row ? 1 : dim;
    }
    for (int i = 0; i <= rule_.slots; ++i) variables.WillRead(i, gradient.TotalBytes());
    UpdateRows(table, ids, gradient.data(), step, call.workers());
    return {};
  }

 private:
  Status ViewStep(const Call& call, Step* step) const {
    for (const char* name : {"learning_rate", "weight_decay", "steps_before"}) {
      TF_OPS_TRY(CheckRank(name, call.Input(name), 0));
    }
    TF_OPS_TRY(CheckShape("settings", call.Input("settings"), {rule_.settings}));
    const Tensor& rate = call.Input("learning_rate");
    *step = {rule_.rule,
             DataOf<double>(call.Input("settings")),
             rate.dtype() == tensorflow::DT_FLOAT ? *DataOf<float>(rate) : *DataOf<double>(rate),
             *DataOf<double>(call.Input("weight_decay")),
             IntegersOf(call.Input("steps_before"))[0],
             static_cast<uint64_t>(seed_)};
    return {};
  }

  static Status CheckRows(const Tensor& params, const Tensor& ids, const Tensor& gradient) {
    const DataType dtype = params.dtype();
    const bool is_float = dtype == tensorflow::DT_HALF || dtype == tensorflow::DT_BFLOAT16 ||
                          dtype == tensorflow::DT_FLOAT || dtype == tensorflow::DT_DOUBLE;
    if (!is_float || params.dims() == 0) {
      return InvalidArgument("params must have rows of floats, but is ", DataTypeString(dtype),
                             " of shape ", ToString(ShapeOf(params)));
    }
    TF_OPS_TRY(CheckWideType("gradients", gradient.dtype(), dtype));
    TF_OPS_TRY(CheckRank("ids", ids, 1));
    Shape shape = ShapeOf(params);
    shape[0] = ids.NumElements();
    TF_OPS_TRY(CheckShape("gradient", gradient, shape));
    if (AreDistinctRows(IntegersOf(ids), params.dim_size(0))) return {};
    TF_OPS_TRY(CheckFlatIds("ids", IntegersOf(ids), params.dim_size(0)));
    return InvalidArgument("ids must be distinct and ascending");
  }

  const int64_t seed_;
  RuleInputs rule_ = kRules[0];
};

TF_OPS_REGISTER_KERNEL("TfOpsQuantizeTable", Quantize);
TF_OPS_REGISTER_KERNEL("TfOpsSumRows", SumRows);
TF_OPS_REGISTER_KERNEL("TfOpsUpdateRows", Update);

}  // namespace
}  // namespace tf_ops::embedding
