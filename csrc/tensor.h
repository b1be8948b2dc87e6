// A borrowed view of a torch tensor, which keeps the kernels independent of libtorch.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <type_traits>

namespace fastps {

struct Half {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

enum class Dtype { kFloat32, kFloat64, kFloat16, kBFloat16, kInt64, kInt32, kUInt16, kUInt8, kBool, kOther };

template <class T>
inline constexpr Dtype kDtypeOf = std::is_same_v<T, float>      ? Dtype::kFloat32
                                  : std::is_same_v<T, double>   ? Dtype::kFloat64
                                  : std::is_same_v<T, Half>     ? Dtype::kFloat16
                                  : std::is_same_v<T, BFloat16> ? Dtype::kBFloat16
                                  : std::is_same_v<T, int64_t>  ? Dtype::kInt64
                                  : std::is_same_v<T, int32_t>  ? Dtype::kInt32
                                  : std::is_same_v<T, uint16_t> ? Dtype::kUInt16
                                  : std::is_same_v<T, uint8_t>  ? Dtype::kUInt8
                                  : std::is_same_v<T, bool>     ? Dtype::kBool
                                                                : Dtype::kOther;

// Raises ValueError in Python.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

struct Tensor {
  static constexpr int kMaxDims = 8;

  void* address;
  Dtype dtype;
  int ndim;  // -1 stands for None
  int64_t shape[kMaxDims];
  int64_t stride[kMaxDims];  // in elements
  int itemsize = 0;

  explicit operator bool() const { return ndim >= 0; }

  // Null for None.
  template <class T>
  T* data() const {
    require(!*this || dtype == kDtypeOf<std::remove_const_t<T>>, "a kernel's tensors differ in dtype");
    return static_cast<T*>(address);
  }

  int64_t numel() const {
    int64_t count = *this ? 1 : 0;
    for (int d = 0; d < ndim; ++d) count *= shape[d];
    return count;
  }
};

// Calls body.operator()<T>() with the tensor's element type: dispatch(x, [&]<class T>() { ... }).
template <class Body>
void dispatch(const Tensor& tensor, Body&& body) {
  switch (tensor.dtype) {
    case Dtype::kFloat32:
      return body.template operator()<float>();
    case Dtype::kFloat64:
      return body.template operator()<double>();
    case Dtype::kFloat16:
      return body.template operator()<Half>();
    case Dtype::kBFloat16:
      return body.template operator()<BFloat16>();
    default:
      require(false, "expected a float32, float64, float16 or bfloat16 tensor");
  }
}

}  // namespace fastps
