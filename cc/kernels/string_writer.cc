#include "cc/kernels/string_writer.h"

#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <type_traits>

#include "cc/base/memory.h"
#include "tensorflow/core/platform/refcount.h"

namespace tf_ops {
namespace {

using tensorflow::tstring;

// A tstring holds this many bytes within itself.
constexpr size_t kShort = TF_TString_SmallCapacity;
// From TensorFlow 2.21, longer strings share an allocation with their neighbours, because a malloc
// and a free for each would dominate the op. The allocation is small, because one surviving string
// keeps all of it alive.
constexpr size_t kMostSharedBytes = 4000;

template <class String>
using Owner = typename String::template owner<std::unique_ptr<char[]>>;

void CopyShort(std::string_view text, const char* readable_end, tstring* string) {
  // The string is already empty. Constructing it again lets the compiler drop every other case.
  new (string) tstring();
  string->resize_uninitialized(text.size());
  char* bytes = const_cast<char*>(string->data());
  if (reinterpret_cast<uintptr_t>(text.data()) + kShort <=
      reinterpret_cast<uintptr_t>(readable_end)) {
    std::memcpy(bytes, text.data(), kShort);
    bytes[text.size()] = '\0';
  } else {
    CopyBytes(text.data(), text.size(), bytes);
  }
}

// Returns the size of an allocation for the first text and for the following long texts that fit.
size_t SharedBytes(const std::string_view* texts, int64_t count) {
  size_t bytes = texts[0].size() + 1;
  for (int64_t k = 1; k < count; ++k) {
    const size_t more = texts[k].size() > kShort ? texts[k].size() + 1 : 0;
    if (bytes + more > kMostSharedBytes) break;
    bytes += more;
  }
  return bytes;
}

// Copies the first of `texts`. Before TensorFlow 2.21, strings cannot share an allocation.
template <class String, class = void>
struct LongCopier {
  void Copy(const std::string_view* texts, int64_t, String* string) {
    // This allocates by itself, because tstring::assign does not check whether malloc failed.
    const size_t size = texts[0].size();
    char* bytes = static_cast<char*>(std::malloc(size + 1));
    if (bytes == nullptr) throw std::bad_alloc();
    std::memcpy(bytes, texts[0].data(), size);
    bytes[size] = '\0';
    static_assert(std::is_standard_layout_v<String> && sizeof(String) == sizeof(TF_TString));
    reinterpret_cast<TF_TString*>(string)->u.large = {
        TF_TString_ToInternalSizeT(size, TF_TSTR_LARGE), size, bytes};
  }
};

template <class String>
struct LongCopier<String, std::void_t<Owner<String>>> {
  void Copy(const std::string_view* texts, int64_t count, String* string) {
    const std::string_view text = texts[0];
    if (next == end) {
      const size_t bytes = SharedBytes(texts, count);
      owner.reset(new Owner<String>(std::unique_ptr<char[]>(new char[bytes])));
      next = owner->value().get(), end = next + bytes;
    }
    std::memcpy(next, text.data(), text.size());
    next[text.size()] = '\0';  // Some of TensorFlow's ops call c_str().
    string->assign_as_shared_view(next, text.size(), owner.get());
    next += text.size() + 1;
  }

  tsl::core::RefCountPtr<Owner<String>> owner;
  char *next = nullptr, *end = nullptr;
};

void CopyTexts(void* array, int64_t first, const std::string_view* texts, int64_t count,
               const char* readable_end) {
  tstring* strings = static_cast<tstring*>(array) + first;
  LongCopier<tstring> long_copier;
  for (int64_t k = 0; k < count; ++k) {
    if (texts[k].size() <= kShort) {
      CopyShort(texts[k], readable_end, strings + k);
    } else {
      long_copier.Copy(texts + k, count - k, strings + k);
    }
  }
}

}  // namespace

StringWriter WriterOf(tstring* strings) { return StringWriter(strings, CopyTexts); }

}  // namespace tf_ops
