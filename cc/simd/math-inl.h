// Exp and Log, which TensorFlow's copy of Highway lacks. Compiled once for each target.
#if defined(TF_OPS_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_SIMD_MATH_INL_H_
#undef TF_OPS_SIMD_MATH_INL_H_
#else
#define TF_OPS_SIMD_MATH_INL_H_
#endif

#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::simd::HWY_NAMESPACE {
namespace math {

template <class T>
struct Constants {
  static constexpr bool kFloat = sizeof(T) == 4;
  static constexpr int kMantissaBits = hwy::MantissaBits<T>();
  static constexpr T kBias = kFloat ? 127 : 1023;
  // Adding this rounds a small number to an integer, and leaves that in the lowest bits.
  static constexpr T kRounder = kFloat ? 0x1.8p23 : 0x1.8p52;
  // ln 2 is split in two. The high part has so few bits that its product with an exponent is exact.
  static constexpr T kLn2High = kFloat ? 0x1.62ep-1 : 0x1.62e42feep-1;
  static constexpr T kLn2Low = kFloat ? 3.1946184945309417e-5 : 1.9082149292705877e-10;
  // Enough terms for the rest of each series to stay below half a unit in the last place.
  static constexpr int kExpTerms = kFloat ? 8 : 14;
  static constexpr int kLogTerms = kFloat ? 4 : 10;
};

constexpr double Factorial(int n) { return n == 0 ? 1 : n * Factorial(n - 1); }

struct ExpSeries {
  static constexpr double Coefficient(int n) { return 1 / Factorial(n); }
};

// 2 atanh(s) = 2s + s^3 * this series in s^2.
struct AtanhSeries {
  static constexpr double Coefficient(int n) { return 2.0 / (2 * n + 3); }
};

template <class Series, int kTerms, int kFirst = 0, class D>
HWY_INLINE hn::Vec<D> Horner(D d, hn::Vec<D> x) {
  constexpr hn::TFromD<D> kCoefficient = Series::Coefficient(kFirst);
  if constexpr (kFirst + 1 == kTerms) {
    return hn::Set(d, kCoefficient);
  } else {
    return hn::MulAdd(Horner<Series, kTerms, kFirst + 1>(d, x), x, hn::Set(d, kCoefficient));
  }
}

}  // namespace math

template <class T>
constexpr T kExpLimit = sizeof(T) == 4 ? 87 : 708;

// e^x within 1.5 units in the last place, for |x| <= kExpLimit. Below that range it is zero and
// above it infinity, so it is never subnormal. NaN gives NaN, and 0 exactly 1.
template <class D>
HWY_INLINE hn::Vec<D> Exp(D d, hn::Vec<D> x) {
  using T = hn::TFromD<D>;
  using C = math::Constants<T>;
  const hn::RebindToUnsigned<D> du;
  // x = n ln 2 + r, with |r| <= ln 2 / 2.
  const auto rounder = hn::Set(d, C::kRounder + C::kBias);
  const auto biased = hn::MulAdd(x, hn::Set(d, T(1.4426950408889634)), rounder);
  const auto n = hn::Sub(biased, rounder);
  const auto r =
      hn::NegMulAdd(n, hn::Set(d, C::kLn2Low), hn::NegMulAdd(n, hn::Set(d, C::kLn2High), x));
  const auto two_to_n = hn::BitCast(d, hn::ShiftLeft<C::kMantissaBits>(hn::BitCast(du, biased)));
  const auto result = hn::Mul(math::Horner<math::ExpSeries, C::kExpTerms>(d, r), two_to_n);
  return hn::IfThenZeroElse(
      hn::Lt(x, hn::Set(d, -kExpLimit<T>)),
      hn::IfThenElse(hn::Gt(x, hn::Set(d, kExpLimit<T>)), hn::Inf(d), result));
}

// ln x within 2.5 units in the last place, for positive, finite, normal x. 1 gives exactly 0.
template <class D>
HWY_INLINE hn::Vec<D> Log(D d, hn::Vec<D> x) {
  using T = hn::TFromD<D>;
  using C = math::Constants<T>;
  const hn::RebindToUnsigned<D> du;
  // x = 2^n m, with m between the roots of 1/2 and 2.
  const auto one = hn::Set(d, 1), rounder = hn::Set(d, C::kRounder);
  const auto least = hn::BitCast(du, hn::Set(d, T(0.7071067811865476)));
  const auto bits = hn::Add(hn::BitCast(du, x), hn::Sub(hn::BitCast(du, one), least));
  const auto biased = hn::BitCast(d, hn::ShiftRight<C::kMantissaBits>(bits));
  const auto n = hn::Sub(hn::Or(biased, rounder), hn::Set(d, C::kRounder + C::kBias));
  const auto mantissa = hn::And(bits, hn::Set(du, hwy::MantissaMask<T>()));
  const auto m = hn::BitCast(d, hn::Add(mantissa, least));
  // ln m = 2 atanh(s)
  const auto s = hn::Div(hn::Sub(m, one), hn::Add(m, one));
  const auto square = hn::Mul(s, s);
  const auto rest = hn::Mul(square, math::Horner<math::AtanhSeries, C::kLogTerms>(d, square));
  const auto small = hn::MulAdd(s, rest, hn::Mul(n, hn::Set(d, C::kLn2Low)));
  return hn::MulAdd(n, hn::Set(d, C::kLn2High), hn::Add(hn::Add(s, s), small));
}

}  // namespace tf_ops::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_SIMD_MATH_INL_H_
