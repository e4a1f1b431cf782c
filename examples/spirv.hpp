// g++ compiles no device code, so the examples compile their kernels as they start, with the
// front end of Intel's OpenCL CPU runtime.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

// The part of opencl-clang's interface that is needed here.
struct CompileResult {
  virtual size_t size() const = 0;
  virtual const uint8_t *bytes() const = 0;
  virtual const char *name() const = 0;
  virtual int kind() const = 0;
  virtual const char *log() const = 0;
  virtual void release() = 0;
};

extern "C" int Compile(const char *source, const char **headers, unsigned header_count,
                       const char **header_names, const char *precompiled, size_t precompiled_size,
                       const char *options, const char *back_end_options, const char *version,
                       CompileResult **result);

// Compiles OpenCL C 2.0 to core SPIR-V.
inline std::vector<uint8_t> spirv(const char *opencl_c) {
  CompileResult *result = nullptr;
  if (Compile(opencl_c, nullptr, 0, nullptr, nullptr, 0, "-cl-std=CL2.0",
              "-emit-spirv -cl-ext=+all -spirv-ext=-all", "200", &result) != 0)
    throw std::runtime_error(result ? result->log() : "the kernel does not compile");
  std::vector<uint8_t> module(result->bytes(), result->bytes() + result->size());
  result->release();
  return module;
}
