cmake_minimum_required(VERSION 3.21)
project(fastps LANGUAGES CXX)

option(FASTPS_SANITIZE "Build with AddressSanitizer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP REQUIRED)

set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi2)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
endif()

if(FASTPS_SANITIZE)
  set(sanitizer_flags -fsanitize=address -Og -g1)
  add_link_options(-fsanitize=address)
endif()

pybind11_add_module(_native NO_EXTRAS csrc/bindings/module.cpp)
target_compile_options(_native PRIVATE -Wall -Wextra -O1)
target_link_libraries(_native PRIVATE OpenMP::OpenMP_CXX)

# Every kernel file is compiled once per instruction set. The linker keeps the first copy of an inline
# function that they share (std::min, say), so the sets are linked from the oldest to the newest.
file(GLOB kernels CONFIGURE_DEPENDS csrc/*.cpp)
foreach(isa IN LISTS instruction_sets)
  add_library(${isa} OBJECT ${kernels})
  target_compile_definitions(${isa} PRIVATE FASTPS_ISA=${isa})
  target_compile_options(${isa} PRIVATE
    -Wall -Wextra -Wno-psabi -fno-math-errno -fno-trapping-math ${${isa}_flags} ${sanitizer_flags})
  target_link_libraries(${isa} PRIVATE OpenMP::OpenMP_CXX)
  target_link_libraries(_native PRIVATE $<TARGET_OBJECTS:${isa}>)
  add_dependencies(_native ${isa})
endforeach()

install(TARGETS _native DESTINATION fastps/ops)
