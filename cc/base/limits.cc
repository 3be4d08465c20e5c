#include "cc/base/limits.h"

#include <cmath>
#include <cstdlib>
#include <iomanip>

namespace tf_ops {

Status Limit::Refuse(std::string_view before, double size, std::string_view after) const {
  return Status(
      Status::kResourceExhausted,
      Concat(before, " ", std::setprecision(16), size, " ", after, ", more than the limit of ",
             value, "; to raise it, set ", variable, " in the environment before tf_ops loads"));
}

Status ReadLimitsFromEnvironment() {
  for (Limit* limit : kLimits) {
    const char* text = std::getenv(limit->variable);
    if (text == nullptr || *text == '\0') continue;
    char* end = nullptr;
    const double value = std::strtod(text, &end);
    if (*end != '\0' || value != std::floor(value) || value < 1 || value > kHighestLimit) {
      return InvalidArgument(limit->variable, " = '", text, "' is not a whole number in [1, 2^52]");
    }
    limit->value = value;
  }
  return {};
}

Status CheckEmptyRows(std::string_view name, double count) {
  if (most_empty_rows.Allows(count)) return {};
  return most_empty_rows.Refuse(Concat("the shape of ", name, " claims"), count,
                                "rows without values");
}

}  // namespace tf_ops
