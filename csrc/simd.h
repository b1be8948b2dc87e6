// Vectors as wide as the instruction set being compiled, on the vector extensions of GCC and Clang.
// Arithmetic, comparisons, `mask ? a : b` and v[i] are built in; this adds loads and stores that convert
// between a tensor's element type T and the type that it is computed in, Real<T>.
#pragma once

#include <cstring>
#include <new>

#include "tensor.h"

#ifdef __SSE2__
// GCC 12 warns about the deliberately undefined operands inside its own intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#define FASTPS_INLINE inline __attribute__((always_inline))
#define FASTPS_LAMBDA __attribute__((always_inline))

namespace fastps::FASTPS_ISA {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

template <class T>
using Real = std::conditional_t<std::is_same_v<std::remove_const_t<T>, double>, double, float>;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(Real<T>);

template <class Element, int lanes>
struct VectorOf {
  typedef Element type __attribute__((vector_size(lanes * sizeof(Element))));
};

template <class T>
using Vec = typename VectorOf<Real<T>, kLanes<T>>::type;

// Signed integers as wide as Vec<T>'s lanes: what its comparisons give.
template <class T>
using Ints = decltype(Vec<T>{} < Vec<T>{});

template <class T>
FASTPS_INLINE Vec<T> splat(Real<T> value) {
  return value - Vec<T>{};
}

// 0, 1, 2, ...
template <class T>
FASTPS_INLINE Vec<T> iota() {
  Vec<T> v{};
  for (int i = 0; i < kLanes<T>; ++i) v[i] = i;
  return v;
}

// The sum of the lanes, pairwise.
template <class V>
FASTPS_INLINE auto sum_lanes(V v) {
  constexpr int lanes = sizeof(v) / sizeof(v[0]);
  if constexpr (lanes == 2) {
    return v[0] + v[1];
  } else {
    typename VectorOf<std::remove_reference_t<decltype(v[0])>, lanes / 2>::type halves[2];
    std::memcpy(halves, &v, sizeof(v));
    return sum_lanes(halves[0] + halves[1]);
  }
}

namespace detail {

using Words = VectorOf<uint32_t, kLanes<float>>::type;
using Shorts = VectorOf<uint16_t, kLanes<float>>::type;

// kLanes<T> elements as they lie in memory.
template <class T>
using Stored = std::conditional_t<sizeof(T) == 2, Shorts, Vec<T>>;

FASTPS_INLINE Words widen(Shorts shorts) {
#if defined(__AVX512F__)
  return (Words)_mm512_cvtepu16_epi32((__m256i)shorts);
#elif defined(__AVX2__)
  return (Words)_mm256_cvtepu16_epi32((__m128i)shorts);
#else
  return __builtin_convertvector(shorts, Words);
#endif
}

FASTPS_INLINE Shorts narrow(Words words) {
#if defined(__AVX512F__)
  return (Shorts)_mm512_cvtepi32_epi16((__m512i)words);
#else
  return __builtin_convertvector(words, Shorts);
#endif
}

FASTPS_INLINE Vec<float> decode_half(Shorts stored) {
#if defined(__AVX512F__)
  return _mm512_cvtph_ps((__m256i)stored);
#elif defined(__AVX2__)
  return _mm256_cvtph_ps((__m128i)stored);
#else
  const Words bits = widen(stored), magnitude = bits & 0x7fff;
  const Words normal = (magnitude << 13) + (112 << 23);
  const Words subnormal = (Words)((Vec<float>)(magnitude | 0x3f000000) - 0.5f);
  const Words finite = magnitude < 0x400 ? subnormal : normal;
  return (Vec<float>)((magnitude < 0x7c00 ? finite : normal | 0x7f800000) | (bits & 0x8000) << 16);
#endif
}

FASTPS_INLINE Shorts encode_half(Vec<float> v) {
#if defined(__AVX512F__)
  return (Shorts)_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__AVX2__)
  return (Shorts)_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
#else
  const Words bits = (Words)v, magnitude = bits & 0x7fffffff;
  const Words normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // One ulp of 0.5f is the smallest subnormal half, so the addition does the rounding.
  const Words subnormal = (Words)((Vec<float>)magnitude + 0.5f) - 0x3f000000;
  const Words finite = magnitude < (113 << 23) ? subnormal : normal;
  const Words special = magnitude > 0x7f800000 ? Words{} + 0x7e00 : Words{} + 0x7c00;
  return narrow((magnitude < (143 << 23) ? finite : special) | (bits >> 16 & 0x8000));
#endif
}

template <class T>
FASTPS_INLINE Vec<T> decode(Stored<T> stored) {
  if constexpr (std::is_same_v<T, Half>) {
    return decode_half(stored);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return (Vec<float>)(widen(stored) << 16);
  } else {
    return stored;
  }
}

// Rounds to nearest, ties to even, as torch does.
template <class T>
FASTPS_INLINE Stored<T> encode(Vec<T> v) {
  if constexpr (std::is_same_v<T, Half>) {
    return encode_half(v);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const Words bits = (Words)v;
    return narrow(v == v ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : Words{} + 0x7fc0);
  } else {
    return v;
  }
}

// v[index % lanes]
#if defined(__AVX512F__)
FASTPS_INLINE Vec<float> permute(Vec<float> v, Ints<float> index) {
  return _mm512_permutexvar_ps((__m512i)index, v);
}
#elif defined(__AVX2__)
FASTPS_INLINE Vec<float> permute(Vec<float> v, Ints<float> index) {
  return _mm256_permutevar8x32_ps(v, (__m256i)index);
}
#endif

// AddressSanitizer does not see masked or streaming accesses, so its build uses plain ones.
#if defined(__AVX512F__) && !defined(__SANITIZE_ADDRESS__)
#define FASTPS_BYTE_MASKS
#elif defined(__AVX2__) && !defined(__SANITIZE_ADDRESS__)
#define FASTPS_WORD_MASKS
FASTPS_INLINE __m256i word_mask(int bytes) {
  return (__m256i)(Ints<float>{0, 4, 8, 12, 16, 20, 24, 28} < bytes);
}
#endif

template <class V>
FASTPS_INLINE V load_bytes(const void* source, int bytes) {
#if defined(FASTPS_BYTE_MASKS)
  if constexpr (sizeof(V) == 64) return (V)_mm512_maskz_loadu_epi8(_bzhi_u64(~0ull, bytes), source);
  if constexpr (sizeof(V) == 32) return (V)_mm256_maskz_loadu_epi8(_bzhi_u32(~0u, bytes), source);
#elif defined(FASTPS_WORD_MASKS)
  if constexpr (sizeof(V) == 32) return (V)_mm256_maskload_epi32((const int*)source, word_mask(bytes));
#endif
  V v{};
  std::memcpy(&v, source, bytes);
  return v;
}

template <class V>
FASTPS_INLINE void store_bytes(void* target, V v, int bytes) {
#if defined(FASTPS_BYTE_MASKS)
  if constexpr (sizeof(V) == 64) return _mm512_mask_storeu_epi8(target, _bzhi_u64(~0ull, bytes), (__m512i)v);
  if constexpr (sizeof(V) == 32) return _mm256_mask_storeu_epi8(target, _bzhi_u32(~0u, bytes), (__m256i)v);
#elif defined(FASTPS_WORD_MASKS)
  if constexpr (sizeof(V) == 32) return _mm256_maskstore_epi32((int*)target, word_mask(bytes), (__m256i)v);
#endif
  std::memcpy(target, &v, bytes);
}

}  // namespace detail

template <class T>
FASTPS_INLINE Vec<T> load(const T* source) {
  detail::Stored<T> stored;
  std::memcpy(&stored, source, sizeof(stored));
  return detail::decode<T>(stored);
}

// The first min(count, kLanes<T>) elements, for count >= 0. The other lanes are zero.
template <class T>
FASTPS_INLINE Vec<T> load(const T* source, int64_t count) {
  if (count >= kLanes<T>) return load(source);
  return detail::decode<T>(detail::load_bytes<detail::Stored<T>>(source, count * sizeof(T)));
}

// The same for elements that lie `stride` apart.
template <class T>
FASTPS_INLINE Vec<T> load(const T* source, int64_t count, int64_t stride) {
  if (stride == 1) return load(source, count);
#ifdef __AVX2__
  if constexpr (sizeof(Real<T>) == 4) {
    // Close elements, as in a channels-last image, are picked out of the few vectors that they span.
    if (0 <= stride && stride <= kLanes<T> / 2) {
      const int lanes = count < kLanes<T> ? count : kLanes<T>, span = lanes ? (lanes - 1) * stride + 1 : 0;
      const Ints<T> lane = __builtin_convertvector(iota<T>(), Ints<T>), position = lane * int(stride);
      Vec<T> v{};
      for (int k = 0; k < span; k += kLanes<T>)
        v = position >= k ? detail::permute(load(source + k, span - k), position) : v;
      return lane < lanes ? v : Vec<T>{};
    }
  }
#endif
  T lanes[kLanes<T>] = {};
  for (int i = 0; i < kLanes<T> && i < count; ++i) lanes[i] = source[i * stride];
  return load(lanes);
}

template <class T>
FASTPS_INLINE void store(T* target, Vec<T> v) {
  const auto stored = detail::encode<T>(v);
  std::memcpy(static_cast<void*>(target), &stored, sizeof(stored));
}

// The first min(count, kLanes<T>) lanes, for count >= 0.
template <class T>
FASTPS_INLINE void store(T* target, Vec<T> v, int64_t count) {
  if (count >= kLanes<T>) return store(target, v);
  detail::store_bytes(target, detail::encode<T>(v), count * sizeof(T));
}

// Copies at most one vector.
FASTPS_INLINE void copy_bytes(void* target, const void* source, int bytes) {
  if (bytes == kVectorBytes / 2) return void(std::memcpy(target, source, kVectorBytes / 2));
#ifdef FASTPS_BYTE_MASKS
  if (bytes < kVectorBytes)
    return detail::store_bytes(target, detail::load_bytes<Vec<float>>(source, bytes), bytes);
#endif
  std::memcpy(target, source, bytes);
}

// Stores past the caches if `target` is aligned, which saves reading a large output before it is written.
// Fill whole cache lines in order, and end each thread's work with finish_streams().
template <class T>
FASTPS_INLINE void stream(T* target, Vec<T> v) {
#if defined(__AVX2__) && !defined(__SANITIZE_ADDRESS__)
  const auto stored = detail::encode<T>(v);
  if (reinterpret_cast<uintptr_t>(target) % sizeof(stored) == 0) {
    if constexpr (sizeof(stored) == 64) return _mm512_stream_si512((__m512i*)target, (__m512i)stored);
    if constexpr (sizeof(stored) == 32) return _mm256_stream_si256((__m256i*)target, (__m256i)stored);
    if constexpr (sizeof(stored) == 16) return _mm_stream_si128((__m128i*)target, (__m128i)stored);
  }
#endif
  store(target, v);
}

FASTPS_INLINE void finish_streams() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

template <class T>
FASTPS_INLINE Real<T> to_real(T value) {
  if constexpr (sizeof(T) == 2) {
    return detail::decode<T>(detail::Shorts{value.bits})[0];
  } else {
    return value;
  }
}

template <class T>
FASTPS_INLINE T from_real(Real<T> value) {
  if constexpr (sizeof(T) == 2) {
    return T{detail::encode<T>(Vec<T>{value})[0]};
  } else {
    return value;
  }
}

// Uninitialised working memory, aligned to a cache line.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : data_(static_cast<T*>(::operator new(count * sizeof(T), kAlignment))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { ::operator delete(data_, kAlignment); }

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  T* data_;
};

}  // namespace fastps::FASTPS_ISA
