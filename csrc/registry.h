// FASTPS_KERNEL(name) makes a function callable as fastps.ops._native.name, without the GIL.
// Its parameters are `const Tensor&` (a CPU tensor or None), int64_t, double or bool.
#pragma once

#include <utility>

#include "tensor.h"

namespace fastps {

inline constexpr int kMaxArguments = 24;

struct Argument {
  Tensor tensor;
  int64_t integer;
  double real;
};

using Entry = void (*)(const Argument*);

// `signature` has one letter per parameter: t(ensor), i(nteger) or r(eal).
bool register_kernel(const char* name, const char* instruction_set, const char* signature, Entry entry);

template <auto kernel>
struct Binding;

template <class... Parameters, void (*kernel)(Parameters...)>
struct Binding<kernel> {
  static_assert(sizeof...(Parameters) <= kMaxArguments);

  template <class P>
  static constexpr char kLetter = std::is_integral_v<P> ? 'i' : (std::is_floating_point_v<P> ? 'r' : 't');
  static constexpr char kSignature[] = {kLetter<Parameters>..., '\0'};

  template <class P>
  static P unpack(const Argument& argument) {
    if constexpr (kLetter<P> == 'i') {
      return static_cast<P>(argument.integer);
    } else if constexpr (kLetter<P> == 'r') {
      return static_cast<P>(argument.real);
    } else {
      return argument.tensor;
    }
  }

  static void entry(const Argument* arguments) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      kernel(unpack<Parameters>(arguments[I])...);
    }(std::index_sequence_for<Parameters...>{});
  }
};

}  // namespace fastps

#define FASTPS_QUOTE_TOKEN(token) #token
#define FASTPS_QUOTE(macro) FASTPS_QUOTE_TOKEN(macro)

// This runs at import on every CPU, so it must stay a bare call. For the same reason, a kernel file's
// globals must be constexpr.
#define FASTPS_KERNEL(name)                                 \
  [[maybe_unused]] static const bool name##_is_registered = \
      register_kernel(#name, FASTPS_QUOTE(FASTPS_ISA), Binding<name>::kSignature, Binding<name>::entry)
