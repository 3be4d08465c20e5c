#include "cc/lib/sequence/span_probabilities.h"

#include <algorithm>
#include <vector>

#include "cc/lib/sequence/posterior.h"
#include "cc/lib/sequence/span_tags.h"

namespace tf_ops::sequence {
namespace {

// Refuses tags whose spans would run over other steps than those of the paths.
Status CheckSteps(const Sequences& sequences, Integers tags, Integers roles) {
  const Rows& rows = sequences.rows;
  for (int64_t row = 0; row < rows.count(); ++row) {
    const int64_t start = rows.start(row), end = start + rows.length(row);
    const int64_t limit = sequences.lengths ? start + (*sequences.lengths)[row] : end;
    int64_t untagged = end;  // The first step that counts and has a negative tag.
    bool has_path = false;
    for (int64_t step = start; step < end; ++step) {
      const int64_t tag = tags[step];
      if (step < limit && (sequences.mask == nullptr || sequences.mask[step])) {
        has_path |= tag >= 0;
        if (tag < 0) untagged = std::min(untagged, step);
      } else if (tag >= 0 && tag < roles.size() && roles[tag] != 0) {
        return InvalidArgument("tags", rows.Where(step), " = ", tag,
                               " must be negative or that of 'O', since its step does not count");
      }
    }
    if (has_path && untagged < end) {
      return InvalidArgument("tags", rows.Where(untagged), " = ", tags[untagged],
                             " is negative at a step that counts; hide it with mask or lengths");
    }
  }
  return {};
}

}  // namespace

template <class T>
Status CrfSpanProbabilities(Batch<T>& batch, Integers tags, const Scheme& scheme,
                            Buffer<T>* probabilities, Buffer<int64_t>* splits,
                            const Workers& workers) {
  const int64_t states = batch.scores.states;
  // Scores without steps may be unable to show their states.
  if (states > 0 && scheme.roles.size() != states) {
    return InvalidArgument("labels has ", scheme.roles.size(), " entries, but scores has ", states,
                           " states");
  }
  SpanTags span_tags;
  TF_OPS_TRY(span_tags.Read(scheme));
  std::vector<Span> spans;
  TF_OPS_TRY(FindSpans(tags, batch.sequences.rows, span_tags.scheme(), &spans, splits));
  TF_OPS_TRY(CheckSteps(batch.sequences, tags, scheme.roles));
  *probabilities = Buffer<T>(spans.size());
  if (spans.empty()) return {};

  batch.transitions.FoldRows(workers);
  const Factors<T> factors(batch.transitions, /*with_into=*/true, workers);
  const Posterior<T> posterior{batch.scores, factors};
  const Rows kept = Rows::Trusted(batch.kept_splits);
  const Blocks blocks(batch.sequences, kept, {10 + StepNs(batch, 2), workers.count()});
  const SpanList list{span_tags, batch.sequences.rows, spans.data(), splits->data()};
  blocks.ForEachGroup(workers, [&](const Group& group, int64_t, Scratch& scratch) {
    posterior.SpanProbabilities(group, list, scratch, probabilities->data());
  });
  return {};
}

TF_OPS_FOR_FLOAT_AND_DOUBLE(CrfSpanProbabilities);

}  // namespace tf_ops::sequence
