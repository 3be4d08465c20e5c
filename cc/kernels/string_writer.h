#ifndef TF_OPS_KERNELS_STRING_WRITER_H_
#define TF_OPS_KERNELS_STRING_WRITER_H_

#include "cc/base/string_writer.h"
#include "tensorflow/core/platform/tstring.h"

namespace tf_ops {

// Returns a writer for the strings of a newly allocated tensor, which must all be empty.
StringWriter WriterOf(tensorflow::tstring* strings);

}  // namespace tf_ops

#endif  // TF_OPS_KERNELS_STRING_WRITER_H_
