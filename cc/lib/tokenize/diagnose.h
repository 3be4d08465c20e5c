#ifndef TF_OPS_LIB_TOKENIZE_DIAGNOSE_H_
#define TF_OPS_LIB_TOKENIZE_DIAGNOSE_H_

#include "cc/base/status.h"
#include "cc/lib/tokenize/tokenize.h"

namespace tf_ops::tokenize {

// Names the first fault of an input that FindCuts gave up on.
Status Diagnose(const TokenizerInput& input);

}  // namespace tf_ops::tokenize

#endif  // TF_OPS_LIB_TOKENIZE_DIAGNOSE_H_
