#ifndef TF_OPS_BASE_AVAILABLE_MEMORY_H_
#define TF_OPS_BASE_AVAILABLE_MEMORY_H_

#include <string>

namespace tf_ops {

// The most that this process could hold without being killed: the machine's memory, or less if a
// control group, such as a container's, says so. /proc and /sys are looked for under `root`.
double AvailableBytes(const std::string& root = "");

// Whether malloc can fail for a size that the machine has: under `ulimit -d` or `ulimit -v`, which
// a process may set at any time, or where Linux does not overcommit.
bool MayBeRefusedMemory();

}  // namespace tf_ops

#endif  // TF_OPS_BASE_AVAILABLE_MEMORY_H_
