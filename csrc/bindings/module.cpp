// The Python module: turns arguments into plain structs and picks the instruction set.
#include <pybind11/pybind11.h>

#include <array>
#include <map>
#include <string>
#include <vector>

#include "../parallel.h"
#include "../registry.h"

namespace py = pybind11;

namespace fastps {
namespace {

constexpr std::array<std::string_view, 3> kInstructionSets = {"baseline", "avx2", "avx512"};

size_t count_supported_sets() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")))
    return 1;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return avx512 ? 3 : 2;
#else
  return 1;
#endif
}

size_t index_of_set(std::string_view name) {
  return std::find(kInstructionSets.begin(), kInstructionSets.end(), name) - kInstructionSets.begin();
}

struct Kernel {
  std::string_view signature;
  std::array<Entry, kInstructionSets.size()> entries;
};

std::map<std::string, Kernel>& kernels() {
  static std::map<std::string, Kernel> by_name;
  return by_name;
}

size_t active_set = count_supported_sets() - 1;
thread_local int threads_of_call = 1;

// The parts of torch's Python interface that a call needs, looked up once.
class Torch {
 public:
  Torch() {
    for (const char* name :
         {"float32", "float64", "float16", "bfloat16", "int64", "int32", "uint16", "uint8", "bool"})
      dtypes_.push_back(module_.attr(name));  // in the order of Dtype
  }

  int threads() const { return get_num_threads_().cast<int>(); }

  Tensor view(py::handle object) const {
    Tensor tensor{nullptr, Dtype::kOther, -1, {}, {}};
    if (object.is_none()) return tensor;
    require(py::getattr(object, is_cpu_).ptr() == Py_True, "expected all tensors on the CPU");
    const py::tuple shape = py::getattr(object, shape_), stride = call(object, stride_);
    require(shape.size() <= Tensor::kMaxDims, "expected a tensor of at most 8 dimensions");
    tensor.ndim = shape.size();
    for (int d = 0; d < tensor.ndim; ++d) {
      tensor.shape[d] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape.ptr(), d));
      tensor.stride[d] = PyLong_AsLongLong(PyTuple_GET_ITEM(stride.ptr(), d));
    }
    const py::object dtype = py::getattr(object, dtype_);
    const auto known = std::find_if(dtypes_.begin(), dtypes_.end(), [&](auto& d) { return d.is(dtype); });
    tensor.dtype = static_cast<Dtype>(known - dtypes_.begin());
    tensor.itemsize = PyLong_AsLong(py::getattr(dtype, itemsize_).ptr());
    tensor.address = PyLong_AsVoidPtr(call(object, data_ptr_).ptr());
    require(tensor.address || tensor.numel() == 0, "expected a tensor that has storage");
    return tensor;
  }

 private:
  static py::object intern(const char* name) {
    return py::reinterpret_steal<py::object>(PyUnicode_InternFromString(name));
  }

  static py::object call(py::handle object, py::handle method) {
    PyObject* result = PyObject_CallMethodNoArgs(object.ptr(), method.ptr());
    if (!result) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  }

  py::module_ module_ = py::module_::import("torch");
  py::object get_num_threads_ = module_.attr("get_num_threads");
  py::object is_cpu_ = intern("is_cpu"), shape_ = intern("shape"), stride_ = intern("stride"),
             dtype_ = intern("dtype"), itemsize_ = intern("itemsize"), data_ptr_ = intern("data_ptr");
  std::vector<py::object> dtypes_;
};

void launch(const Kernel& kernel, const Torch& torch, const py::args& values) {
  if (values.size() != kernel.signature.size())
    throw py::type_error("expected " + std::to_string(kernel.signature.size()) + " arguments");
  Argument arguments[kMaxArguments];
  for (size_t i = 0; i < values.size(); ++i) {
    const py::handle value = PyTuple_GET_ITEM(values.ptr(), i);
    if (kernel.signature[i] == 't') arguments[i].tensor = torch.view(value);
    if (kernel.signature[i] == 'i') arguments[i].integer = value.cast<int64_t>();
    if (kernel.signature[i] == 'r') arguments[i].real = value.cast<double>();
  }
  threads_of_call = torch.threads();
  const Entry entry = kernel.entries[active_set];
  py::gil_scoped_release released;
  entry(arguments);
}

}  // namespace

bool register_kernel(const char* name, const char* instruction_set, const char* signature, Entry entry) {
  Kernel& kernel = kernels()[name];
  kernel.signature = signature;
  kernel.entries[index_of_set(instruction_set)] = entry;
  return true;
}

int thread_limit() { return threads_of_call; }

}  // namespace fastps

PYBIND11_MODULE(_native, module) {
  using namespace fastps;
  const Torch* torch = new Torch;  // never freed: it would outlive the interpreter
  for (const auto& [name, kernel] : kernels())
    module.def(name.c_str(), [torch, k = &kernel](const py::args& values) { launch(*k, *torch, values); });

  module.def("instruction_sets", [] {
    py::list names;
    for (size_t i = 0; i < count_supported_sets(); ++i) names.append(kInstructionSets[i]);
    return names;
  });
  module.def("instruction_set", [] { return kInstructionSets[active_set]; });
  module.def("use_instruction_set", [](const std::string& name) {
    require(index_of_set(name) < count_supported_sets(), "expected one of instruction_sets()");
    active_set = index_of_set(name);
  });
}
