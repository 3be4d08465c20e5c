// Borrowed views of the caller's arrays. They let `lib` read and write tensors in place.
#ifndef TF_OPS_BASE_VIEWS_H_
#define TF_OPS_BASE_VIEWS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tf_ops {

enum class FloatType { kFloat16, kBfloat16, kFloat32, kFloat64 };

// A boolean as the caller may store it: any byte but zero is true. Reading such a byte as a bool
// is undefined, and tf.io.decode_raw makes them.
using Flag = uint8_t;

// An array of int32 or int64. Choosing at run time costs one predictable branch and keeps the
// index type out of the templates.
class Integers {
 public:
  Integers() = default;
  Integers(const int32_t* data, int64_t size) : data_(data), size_(size), wide_(false) {}
  Integers(const int64_t* data, int64_t size) : data_(data), size_(size), wide_(true) {}

  int64_t size() const { return size_; }
  int64_t operator[](int64_t i) const {
    return wide_ ? static_cast<const int64_t*>(data_)[i] : static_cast<const int32_t*>(data_)[i];
  }
  // Null unless the array holds int64.
  const int64_t* as_int64() const { return wide_ ? static_cast<const int64_t*>(data_) : nullptr; }

 private:
  const void* data_ = nullptr;
  int64_t size_ = 0;
  bool wide_ = true;
};

// An array of strings, in whatever class the caller keeps them.
class Strings {
 public:
  Strings() = default;
  // With `is_tagged`, a short string is read without a call: an object whose first byte is a
  // multiple of four holds a quarter as many bytes, right after that one.
  template <class String>
  explicit Strings(const String* data, bool is_tagged = false)
      : data_(data),
        stride_(sizeof(String)),
        is_tagged_(is_tagged),
        get_([](const void* strings, int64_t i) {
          const String& string = static_cast<const String*>(strings)[i];
          return std::string_view(string.data(), string.size());
        }) {}

  explicit operator bool() const { return get_ != nullptr; }
  std::string_view operator[](int64_t i) const {
    const char* object = static_cast<const char*>(data_) + i * stride_;
    if (is_tagged_ && (*object & 3) == 0) return {object + 1, static_cast<uint8_t>(*object) / 4u};
    return get_(data_, i);
  }
  // Prefetches the string's object, which holds the bytes of a short string too. It must be
  // inlined, because GCC drops a call to a function that only prefetches.
  [[gnu::always_inline]] void Prefetch(int64_t i) const {
    const char* object = static_cast<const char*>(data_) + i * stride_;
    __builtin_prefetch(object);
    __builtin_prefetch(object + stride_ - 1);
  }

 private:
  const void* data_ = nullptr;
  size_t stride_ = 0;
  bool is_tagged_ = false;
  std::string_view (*get_)(const void*, int64_t) = nullptr;
};

}  // namespace tf_ops

#endif  // TF_OPS_BASE_VIEWS_H_
