#ifndef TF_OPS_BASE_FUNCTION_REF_H_
#define TF_OPS_BASE_FUNCTION_REF_H_

namespace tf_ops {

template <class Signature>
class FunctionRef;

// A borrowed callable. Unlike std::function it never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
  FunctionRef(const F& f)
      : object_(&f), call_([](const void* object, Args... args) -> Result {
          return (*static_cast<const F*>(object))(args...);
        }) {}

  Result operator()(Args... args) const { return call_(object_, args...); }

 private:
  const void* object_;
  Result (*call_)(const void*, Args...);
};

}  // namespace tf_ops

#endif  // TF_OPS_BASE_FUNCTION_REF_H_
