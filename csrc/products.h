// Sums of products, in the networks' two precisions. Their operands are 32-bit words, each of which holds one
// float32 or two bfloat16. The bfloat16 instructions are assembly: as intrinsics, they would need an
// instruction-set variant of their own.
#pragma once

#include "vector_math.h"

namespace fastps::FASTPS_ISA {

// Only where this holds may the functions below be given BFloat16.
inline bool multiplies_bfloat16() {
#ifdef __AVX512F__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

FASTPS_INLINE Vec<float> splat_word(const float* word) {
  int32_t bits;
  std::memcpy(&bits, word, sizeof(bits));
  return (Vec<float>)(Ints<float>{} + bits);
}

template <class T>
FASTPS_INLINE Vec<float> accumulate(Vec<float> sum, Vec<float> inputs, Vec<float> weights) {
  if constexpr (std::is_same_v<T, float>) {
    sum += inputs * weights;
  } else {
#ifdef __AVX512F__
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(inputs), "v"(weights));
#endif
  }
  return sum;
}

template <class T>
FASTPS_INLINE void round_into(T* target, Vec<float> v) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<T, BFloat16>) {
    __m256i rounded;
    asm("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(v));
    return _mm256_storeu_si256(reinterpret_cast<__m256i*>(target), rounded);
  }
#endif
  store(target, v);
}

#ifdef __AVX512F__
// Two vectors as bfloat16, end to end.
FASTPS_INLINE __m512i round_both(Vec<float> first, Vec<float> second) {
  __m512i rounded;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded) : "v"(first), "v"(second));
  return rounded;
}

// Words that each hold the same lane of both vectors.
FASTPS_INLINE Vec<float> pair_up(Vec<float> first, Vec<float> second) {
  const auto lane = __builtin_convertvector(iota<float>(), Ints<float>);
  return (Vec<float>)_mm512_permutexvar_epi16((__m512i)(lane | (lane + 16) << 16), round_both(first, second));
}
#endif

// max(a, b) where `b` is not negative. Compared as integers, floats leave the multipliers free.
FASTPS_INLINE Vec<float> at_least(Vec<float> a, Vec<float> b) {
  return (Vec<float>)larger((Ints<float>)a, (Ints<float>)b);
}

}  // namespace fastps::FASTPS_ISA
