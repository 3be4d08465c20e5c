#include <cstdlib>

#include "tests/cc/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tf_ops::CheckInput({reinterpret_cast<const char*>(data), size});
  if (tf_ops::failures == 0) return 0;
  std::fflush(stdout);
  std::abort();
}
