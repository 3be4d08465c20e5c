#include "cc/base/available_memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>

namespace tf_ops {
namespace {

// Returns the lowest limit that `file` sets for a control group or for any of its parents. Missing
// files are skipped, because a container may see its own group as the top folder.
double LeastAlong(const std::string& top, std::string group, const char* file) {
  double least = std::numeric_limits<double>::infinity();
  for (size_t end = group.size(); end != std::string::npos; end = group.rfind('/')) {
    group.resize(end);
    double bytes = 0;  // A limit of "max" fails to parse, and so is skipped.
    if (std::ifstream(top + group + "/" + file) >> bytes) least = std::min(least, bytes);
  }
  return least;
}

}  // namespace

double AvailableBytes(const std::string& root) {
  double bytes = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const std::string top = root + "/sys/fs/cgroup";
  std::ifstream lines(root + "/proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(lines, number, ':') &&
                                               std::getline(lines, controllers, ':') &&
                                               std::getline(lines, group);) {
    if (controllers.empty()) {  // Version 2.
      bytes = std::min(bytes, LeastAlong(top, group, "memory.max"));
    } else if (controllers == "memory") {
      bytes = std::min(bytes, LeastAlong(top + "/memory", group, "memory.limit_in_bytes"));
    }
  }
  return bytes;
}

bool MayBeRefusedMemory() {
  static const bool never_overcommits =
      std::ifstream("/proc/sys/vm/overcommit_memory").get() == '2';
  const auto is_capped = [](int resource) {
    rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  };
  return never_overcommits || is_capped(RLIMIT_DATA) || is_capped(RLIMIT_AS);
}

}  // namespace tf_ops
