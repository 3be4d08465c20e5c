// The op that quantizes a table.
#include "cc/kernels/tables.h"

#include "cc/kernels/variables.h"
#include "cc/lib/embedding/quantize.h"

namespace tf_ops::embedding {
namespace {

class Quantize final : public Kernel {
 public:
  explicit Quantize(OpKernelConstruction* c)
      : Kernel(c), dtype_(Attribute<DataType>(c, "dtype")), bits_(Attribute<int>(c, "bits")) {}

  Status Run(const Call& call) const override {
    TF_OPS_TRY(CheckBits(bits_));
    Variables params(call, Variables::kScan);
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

TF_OPS_REGISTER_KERNEL("TfOpsQuantizeTable", Quantize);

}  // namespace
}  // namespace tf_ops::embedding
