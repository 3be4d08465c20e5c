#ifndef TF_OPS_KERNELS_BAG_KERNEL_H_
#define TF_OPS_KERNELS_BAG_KERNEL_H_

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "cc/kernels/kernel.h"
#include "cc/kernels/tables.h"
#include "cc/lib/embedding/bags.h"

namespace tf_ops::embedding {

// The attributes that describe one tensor of ids and its table.
struct Lookup {
  std::string name = "ids";
  std::string values_name;
  std::optional<int64_t> padding_id;
  Combiner combiner = Combiner::kSum;
  DataType dtype = tensorflow::DT_FLOAT;  // Of the pooled rows.
  bool is_ragged = false;
  bool is_weighted = false;
  int bits = 0;
  int64_t dim = 0;  // Needed only where `bits` is not 0.
};

// The shape of an array with `dim` numbers for each bag.
inline Shape PooledShape(const Bags& bags, int64_t dim) {
  Shape shape = bags.rows.outer();
  shape.push_back(dim);
  return shape;
}

// An op on one table has scalar attributes, and one on many has a list for each of them. Either
// way, the kernel gets a list of lookups.
class BagKernel : public Kernel {
 public:
  explicit BagKernel(OpKernelConstruction* c) : Kernel(c) {
    const Status status = c->HasAttr("combiners") ? ReadGroup(c) : ReadSingle(c);
    OP_REQUIRES(c, status.ok(), absl::InvalidArgumentError(status.message()));
  }

 protected:
  int count() const { return lookups_.size(); }

  Status CheckCount(const Call& call, std::string_view name, int wanted) const {
    const int given = call.InputList(name).size();
    if (given == wanted) return {};
    return InvalidArgument(name, " must be a list of ", wanted, " tensors, but has ", given);
  }

  // The input list `name` has a tensor only for the lookups where has(lookup) is true. This gives
  // each lookup its tensor, or null.
  template <class Has>
  Status Spread(const Call& call, std::string_view name, const Has& has,
                std::vector<const Tensor*>* tensors) const {
    TF_OPS_TRY(CheckCount(call, name, std::count_if(lookups_.begin(), lookups_.end(), has)));
    const tensorflow::OpInputList list = call.InputList(name);
    int next = 0;
    for (const Lookup& lookup : lookups_) tensors->push_back(has(lookup) ? &list[next++] : nullptr);
    return {};
  }

  Status ViewAllBags(const Call& call, std::vector<Bags>* all) const {
    TF_OPS_TRY(CheckCount(call, "ids", count()));
    std::vector<const Tensor*> splits, weights;
    TF_OPS_TRY(Spread(call, "row_splits", [](auto& x) { return x.is_ragged; }, &splits));
    TF_OPS_TRY(Spread(call, "weights", [](auto& x) { return x.is_weighted; }, &weights));
    const tensorflow::OpInputList ids = call.InputList("ids");
    all->resize(count());
    for (int i = 0; i < count(); ++i) {
      TF_OPS_TRY(ViewBags(lookups_[i], ids[i], splits[i], weights[i], &(*all)[i]));
    }
    return {};
  }

  std::vector<Lookup> lookups_;

 private:
  // `splits` and `weights` may be null.
  static Status ViewBags(const Lookup& lookup, const Tensor& ids, const Tensor* splits,
                         const Tensor* weights, Bags* bags) {
    bags->name = lookup.name;
    bags->ids = IntegersOf(ids);
    bags->padding_id = lookup.padding_id;
    bags->combiner = lookup.combiner;
    TF_OPS_TRY(ViewRows(lookup.name, ids, splits, /*item_rank=*/0, &bags->rows));
    bags->rows.set_values_name(lookup.values_name);
    if (weights == nullptr) return {};
    if (lookup.combiner == Combiner::kMax) {
      return InvalidArgument("combiner \"max\" takes no weights");
    }
    // Errors number the weights like their ids: those of "ids[2]" are "weights[2]".
    const std::string name =
        "weights" + lookup.name.substr(std::min(lookup.name.find('['), lookup.name.size()));
    TF_OPS_TRY(CheckWideType(name, weights->dtype(), lookup.dtype));
    bags->weights = weights->data();
    return CheckShape(name, *weights, ShapeOf(ids));
  }

  static Status ReadCombiner(std::string_view name, Combiner* combiner) {
    constexpr std::string_view kNames[] = {"sum", "mean", "sqrtn", "max"};  // As in Combiner.
    const auto* found = std::find(std::begin(kNames), std::end(kNames), name);
    if (found == std::end(kNames)) return InvalidArgument("there is no combiner \"", name, "\"");
    *combiner = static_cast<Combiner>(found - kNames);
    return {};
  }

  static bool HasAny(OpKernelConstruction* c, std::string_view types) {
    return c->HasAttr(types) && !Attribute<tensorflow::DataTypeVector>(c, types).empty();
  }

  Status ReadSingle(OpKernelConstruction* c) {
    Lookup& lookup = lookups_.emplace_back();
    lookup.is_ragged = HasAny(c, "Tsplits");
    lookup.is_weighted = HasAny(c, "Tweights");
    lookup.values_name = Attribute<std::string>(c, "values_name");
    lookup.dtype = Attribute<DataType>(c, "dtype");
    const auto padding = Attribute<std::vector<int64_t>>(c, "padding_id");
    if (padding.size() > 1) {
      return InvalidArgument("padding_id must be a list of at most one id, but is ",
                             ToString(padding));
    }
    if (!padding.empty()) lookup.padding_id = padding[0];
    if (!c->HasAttr("combiner")) return {};
    return ReadCombiner(Attribute<std::string>(c, "combiner"), &lookup.combiner);
  }

  Status ReadGroup(OpKernelConstruction* c) {
    const auto dtypes = Attribute<tensorflow::DataTypeVector>(c, "dtypes");
    lookups_.resize(dtypes.size());
    for (int i = 0; i < count(); ++i) lookups_[i].dtype = dtypes[i];
    // Calls set(lookup, value) with each lookup's element of a list.
    const auto read = [&](std::string_view name, auto type, const auto& set) -> Status {
      if (!c->HasAttr(name)) return {};
      const auto values = Attribute<std::vector<decltype(type)>>(c, name);
      if (values.size() != lookups_.size()) {
        return InvalidArgument(name, " must be a list of ", count(), ", but has ", values.size());
      }
      for (int i = 0; i < count(); ++i) set(lookups_[i], values[i]);
      return {};
    };
    using Text = std::string;
    Status status;
    TF_OPS_TRY(read("is_ragged", bool(), [](Lookup& x, bool is) { x.is_ragged = is; }));
    TF_OPS_TRY(read("is_weighted", bool(), [](Lookup& x, bool is) { x.is_weighted = is; }));
    TF_OPS_TRY(read("bits", int(), [](Lookup& x, int bits) { x.bits = bits; }));
    TF_OPS_TRY(read("dims", int64_t(), [](Lookup& x, int64_t dim) { x.dim = dim; }));
    TF_OPS_TRY(read("names", Text(), [](Lookup& x, Text name) { x.name = name; }));
    TF_OPS_TRY(read("values_names", Text(), [](Lookup& x, Text v) { x.values_name = v; }));
    TF_OPS_TRY(read("padding_ids", int64_t(), [](Lookup& x, auto id) { x.padding_id = id; }));
    TF_OPS_TRY(read("is_padded", bool(), [](Lookup& x, bool is) {
      if (!is) x.padding_id.reset();
    }));
    TF_OPS_TRY(read("combiners", Text(), [&](Lookup& x, Text name) {
      if (status.ok()) status = ReadCombiner(name, &x.combiner);
    }));
    for (const Lookup& x : lookups_) {
      if (x.bits != 0 || x.dim == 0) continue;
      return InvalidArgument("dims must be 0 where bits is, but has ", x.dim);
    }
    return status;
  }
};

}  // namespace tf_ops::embedding

#endif  // TF_OPS_KERNELS_BAG_KERNEL_H_
