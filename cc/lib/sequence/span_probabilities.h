// How sure a linear-chain CRF is of each span in a batch of tags.
#ifndef TF_OPS_LIB_SEQUENCE_SPAN_PROBABILITIES_H_
#define TF_OPS_LIB_SEQUENCE_SPAN_PROBABILITIES_H_

#include "cc/base/parallel.h"
#include "cc/lib/sequence/batch.h"
#include "cc/lib/sequence/spans.h"

namespace tf_ops::sequence {

// For each span that FindSpans finds in `tags`, gives the probability that it finds the same start,
// end and type in a path that skips the steps that do not count. That is 0 in a row without a legal
// path, and NaN in a row with a score of NaN or +infinity.
//
// The scheme must have a tag for each state, and suit SpanTags. A step that does not count must
// have a negative tag or one without a role. At the steps of a row that count, either all tags are
// negative, as from a decoder that found no path, or none is.
template <class T>
Status CrfSpanProbabilities(Batch<T>& batch, Integers tags, const Scheme& scheme,
                            Buffer<T>* probabilities, Buffer<int64_t>* splits,
                            const Workers& workers);

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_SPAN_PROBABILITIES_H_
