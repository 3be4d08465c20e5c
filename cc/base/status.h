#ifndef TF_OPS_BASE_STATUS_H_
#define TF_OPS_BASE_STATUS_H_

#include <sstream>
#include <string>
#include <utility>

namespace tf_ops {

class [[nodiscard]] Status {
 public:
  // Numbered as in absl::StatusCode, so that kernels convert with a cast.
  enum Code { kOk = 0, kInvalidArgument = 3, kResourceExhausted = 8, kInternal = 13 };

  Status() = default;
  Status(int code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == kOk; }
  int code() const { return code_; }
  const std::string& message() const { return message_; }

 private:
  int code_ = kOk;
  std::string message_;
};

template <class... Parts>
[[gnu::cold]] std::string Concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[gnu::cold]] Status InvalidArgument(const Parts&... parts) {
  return Status(Status::kInvalidArgument, Concat(parts...));
}

}  // namespace tf_ops

#define TF_OPS_TRY(expression)               \
  do {                                       \
    ::tf_ops::Status status_ = (expression); \
    if (!status_.ok()) return status_;       \
  } while (false)

#endif  // TF_OPS_BASE_STATUS_H_
