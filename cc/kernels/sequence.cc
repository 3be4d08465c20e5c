#include "cc/kernels/batches.h"
#include "cc/kernels/kernel.h"
#include "cc/lib/sequence/crf.h"
#include "cc/lib/sequence/decode.h"
#include "cc/lib/sequence/span_probabilities.h"
#include "cc/lib/sequence/spans.h"
#include "cc/lib/sequence/top_paths.h"

namespace tf_ops::sequence {
namespace {

template <class T>
Status AllocateData(const Call& call, int output, const Shape& shape, T** data) {
  Tensor* tensor = nullptr;
  TF_OPS_TRY(call.Allocate(output, shape, &tensor));
  *data = DataOf<T>(*tensor);
  return {};
}

class ConstrainedDecode final : public Kernel {
 public:
  explicit ConstrainedDecode(OpKernelConstruction* c)
      : Kernel(c),
        method_(Attribute<std::string>(c, "method") == "greedy" ? Method::kGreedy
                                                                : Method::kViterbi),
        conventions_{"transition_weights", Attribute<std::string>(c, "lengths_name"),
                     Attribute<std::string>(c, "start_and_end"),
                     Attribute<bool>(c, "use_log_space") ? Space::kLog : Space::kProduct},
        packed_(Attribute<bool>(c, "packed")) {}

  Status Run(const Call& call) const override {
    return input_type(0) == tensorflow::DT_FLOAT ? RunAs<float>(call) : RunAs<double>(call);
  }

 private:
  template <class T>
  Status RunAs(const Call& call) const {
    const Tensor* weights = nullptr;
    TF_OPS_TRY(OptionalMatrix(call, conventions_.weights_name, &weights));
    Batch<T> batch;
    TF_OPS_TRY(ViewBatch(call, weights, conventions_, &batch));
    TF_OPS_TRY(batch.transitions.CheckWeights(conventions_.weights_name));

    const Shape kept = {batch.kept_splits[batch.kept_splits.size() - 1]};
    int32_t* tags = nullptr;
    TF_OPS_TRY(AllocateData(call, 0, packed_ ? kept : StepsOf(call.Input("scores")), &tags));
    TF_OPS_TRY(call.OutputSplits(1, batch.kept_splits));
    return Decode(method_, batch, packed_, tags, call.workers());
  }

  const Method method_;
  const Conventions conventions_;
  const bool packed_;
};

// Views the inputs that all ops of the CRF have, and calls Op::RunOn with them.
template <class Op>
class CrfKernel : public Kernel {
 public:
  using Kernel::Kernel;

  Status Run(const Call& call) const final {
    return input_type(0) == tensorflow::DT_FLOAT ? RunAs<float>(call) : RunAs<double>(call);
  }

 private:
  template <class T>
  Status RunAs(const Call& call) const {
    const Tensor &scores = call.Input("scores"), &transitions = call.Input("transitions");
    TF_OPS_TRY(CheckRank("transitions", transitions, 2));
    TF_OPS_TRY(CheckShape("transitions", transitions, Shape(2, transitions.dim_size(0))));
    Batch<T> batch;
    TF_OPS_TRY(ViewBatch(call, &transitions, {"transitions"}, &batch));
    TF_OPS_TRY(batch.transitions.CheckWeights("transitions", std::numeric_limits<T>::max()));
    if (batch.scores.states == 0 && batch.sequences.rows.num_values() > 0) {
      return InvalidArgument("scores must have a state, but has shape ", ToString(ShapeOf(scores)));
    }
    const Tensor* allowed_tags = nullptr;
    TF_OPS_TRY(OptionalInput(call, "allowed_tags", ShapeOf(scores), &allowed_tags));
    if (allowed_tags) batch.scores.allowed = DataOf<Flag>(*allowed_tags);
    return static_cast<const Op*>(this)->RunOn(call, batch);
  }
};

Status ViewTarget(const Call& call, bool normalize, Target* target) {
  const Tensor* tags = nullptr;
  TF_OPS_TRY(OptionalInput(call, "tags", StepsOf(call.Input("scores")), &tags));
  if (tags) target->tags = IntegersOf(*tags);
  target->normalize = normalize;
  return {};
}

// Checks that the input "gradient" has `shape`, and allocates the two outputs.
template <class T>
Status PrepareGradients(const Call& call, const Shape& shape, CrfGradients<T>* gradients) {
  TF_OPS_TRY(CheckShape("gradient", call.Input("gradient"), shape));
  const Shape transitions = ShapeOf(call.Input("transitions"));
  gradients->size = transitions[0];
  TF_OPS_TRY(AllocateData(call, 0, ShapeOf(call.Input("scores")), &gradients->scores));
  return AllocateData(call, 1, transitions, &gradients->transitions);
}

struct Score final : CrfKernel<Score> {
  explicit Score(OpKernelConstruction* c)
      : CrfKernel(c), normalize(Attribute<bool>(c, "normalize")) {}

  template <class T>
  Status RunOn(const Call& call, Batch<T>& batch) const {
    Target target;
    TF_OPS_TRY(ViewTarget(call, normalize, &target));
    T* out = nullptr;
    TF_OPS_TRY(AllocateData(call, 0, batch.sequences.rows.outer(), &out));
    return CrfScore(batch, target, out, call.workers());
  }

  const bool normalize;
};

struct ScoreGrad final : CrfKernel<ScoreGrad> {
  explicit ScoreGrad(OpKernelConstruction* c)
      : CrfKernel(c), normalize(Attribute<bool>(c, "normalize")) {}

  template <class T>
  Status RunOn(const Call& call, Batch<T>& batch) const {
    Target target;
    TF_OPS_TRY(ViewTarget(call, normalize, &target));
    CrfGradients<T> out;
    TF_OPS_TRY(PrepareGradients(call, batch.sequences.rows.outer(), &out));
    return CrfScoreGradients(batch, target, DataOf<T>(call.Input("gradient")), out, call.workers());
  }

  const bool normalize;
};

struct Marginals final : CrfKernel<Marginals> {
  using CrfKernel::CrfKernel;

  template <class T>
  Status RunOn(const Call& call, Batch<T>& batch) const {
    T* out = nullptr;
    TF_OPS_TRY(AllocateData(call, 0, ShapeOf(call.Input("scores")), &out));
    CrfMarginals(batch, out, call.workers());
    return {};
  }
};

struct MarginalsGrad final : CrfKernel<MarginalsGrad> {
  using CrfKernel::CrfKernel;

  template <class T>
  Status RunOn(const Call& call, Batch<T>& batch) const {
    CrfGradients<T> out;
    TF_OPS_TRY(PrepareGradients(call, ShapeOf(call.Input("scores")), &out));
    CrfMarginalsGradients(batch, DataOf<T>(call.Input("gradient")), out, call.workers());
    return {};
  }
};

struct BestPaths final : CrfKernel<BestPaths> {
  using CrfKernel::CrfKernel;

  template <class T>
  Status RunOn(const Call& call, Batch<T>& batch) const {
    const Rows& rows = batch.sequences.rows;
    Shape tags_shape = StepsOf(call.Input("scores")), scores_shape = rows.outer();
    const Tensor* k_tensor = nullptr;
    TF_OPS_TRY(OptionalInput(call, "k", {}, &k_tensor));
    const int64_t k = k_tensor ? IntegersOf(*k_tensor)[0] : 1;
    TF_OPS_TRY(CheckPathCount(rows, k));
    if (rows.is_ragged()) {  // Python gives the paths row splits of the input's type.
      const int64_t longest = std::max(rows.num_values(), rows.count());
      TF_OPS_TRY(CheckSplitsType(call.Input("row_splits").dtype(), k * longest));
    }
    if (k_tensor) {
      scores_shape.push_back(k);
      tags_shape.insert(tags_shape.end() - 1, k);
    }
    int32_t* tags = nullptr;
    T* scores = nullptr;
    TF_OPS_TRY(AllocateData(call, 0, tags_shape, &tags));
    TF_OPS_TRY(AllocateData(call, 1, scores_shape, &scores));
    return TopPaths(batch, k, tags, scores, call.workers());
  }
};

Status ViewScheme(const Call& call, Scheme* scheme) {
  const Tensor &roles = call.Input("roles"), &types = call.Input("types");
  TF_OPS_TRY(CheckRank("roles", roles, 1));
  TF_OPS_TRY(CheckShape("types", types, ShapeOf(roles)));
  *scheme = {IntegersOf(roles), IntegersOf(types)};
  return {};
}

struct SpanProbabilities final : CrfKernel<SpanProbabilities> {
  using CrfKernel::CrfKernel;

  template <class T>
  Status RunOn(const Call& call, Batch<T>& batch) const {
    const Tensor& tags = call.Input("tags");
    TF_OPS_TRY(CheckShape("tags", tags, StepsOf(call.Input("scores"))));
    Scheme scheme;
    TF_OPS_TRY(ViewScheme(call, &scheme));
    Buffer<T> probabilities;
    Buffer<int64_t> splits;
    TF_OPS_TRY(CrfSpanProbabilities(batch, IntegersOf(tags), scheme, &probabilities, &splits,
                                    call.workers()));
    T* out = nullptr;
    TF_OPS_TRY(AllocateData(call, 0, {probabilities.size()}, &out));
    std::copy_n(probabilities.data(), probabilities.size(), out);
    return call.OutputSplits(1, splits);
  }
};

class TagSpans final : public Kernel {
 public:
  using Kernel::Kernel;

  Status Run(const Call& call) const override {
    const Tensor& tags = call.Input("tags");
    Rows rows;
    TF_OPS_TRY(call.InputRows("tags", tags, /*item_rank=*/0, &rows));
    Scheme scheme;
    TF_OPS_TRY(ViewScheme(call, &scheme));
    std::vector<Span> spans;
    Buffer<int64_t> splits;
    TF_OPS_TRY(FindSpans(IntegersOf(tags), rows, scheme, &spans, &splits));
    int output = 0;
    for (const auto field : {&Span::start, &Span::end, &Span::type}) {
      int64_t* out = nullptr;
      TF_OPS_TRY(AllocateData(call, output++, {static_cast<int64_t>(spans.size())}, &out));
      for (const Span& span : spans) *out++ = span.*field;
    }
    return call.OutputSplits(output, splits);
  }
};

TF_OPS_REGISTER_KERNEL("TfOpsConstrainedDecode", ConstrainedDecode);
TF_OPS_REGISTER_KERNEL("TfOpsCrfScore", Score);
TF_OPS_REGISTER_KERNEL("TfOpsCrfScoreGrad", ScoreGrad);
TF_OPS_REGISTER_KERNEL("TfOpsCrfMarginals", Marginals);
TF_OPS_REGISTER_KERNEL("TfOpsCrfMarginalsGrad", MarginalsGrad);
TF_OPS_REGISTER_KERNEL("TfOpsCrfDecode", BestPaths);
TF_OPS_REGISTER_KERNEL("TfOpsCrfSpanProbabilities", SpanProbabilities);
TF_OPS_REGISTER_KERNEL("TfOpsTagSpans", TagSpans);

}  // namespace
}  // namespace tf_ops::sequence
