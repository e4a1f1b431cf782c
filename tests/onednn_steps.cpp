// Takes oneDNN from an engine to a matmul's launch, and tells how far it got. It checks no result,
// since the emulated device under Intel's driver skips kernels.

#include <cstdio>

#include <oneapi/dnnl/dnnl.h>

#define STEP(call)                                                                                 \
  if (dnnl_status_t status = call; status != dnnl_success) {                                       \
    std::printf("stopped with status %d: %s\n", status, #call);                                    \
    return 1;                                                                                      \
  }                                                                                                \
  std::printf("\nreached: %s\n", #call), std::fflush(stdout)

int matmul(dnnl_engine_t engine, dnnl_stream_t stream, dnnl_data_type_t type) {
  dnnl_dims_t sides{256, 256};
  dnnl_memory_desc_t square;
  if (dnnl_memory_desc_create_with_tag(&square, 2, sides, type, dnnl_ab) != dnnl_success) return 1;
  dnnl_primitive_desc_t plan;
  STEP(dnnl_matmul_primitive_desc_create(&plan, engine, square, square, nullptr, square, nullptr));
  dnnl_primitive_t primitive;
  STEP(dnnl_primitive_create(&primitive, plan));
  dnnl_exec_arg_t operands[] = {{DNNL_ARG_SRC}, {DNNL_ARG_WEIGHTS}, {DNNL_ARG_DST}};
  for (auto &operand : operands) {
    STEP(dnnl_memory_create(&operand.memory, square, engine, DNNL_MEMORY_ALLOCATE));
  }
  STEP(dnnl_primitive_execute(primitive, stream, 3, operands));
  STEP(dnnl_stream_wait(stream));
  for (auto &operand : operands) dnnl_memory_destroy(operand.memory);
  dnnl_primitive_destroy(primitive);
  dnnl_primitive_desc_destroy(plan);
  dnnl_memory_desc_destroy(square);
  return 0;
}

int main() {
  // Its cache would keep kernels past the validation layer's end.
  dnnl_set_primitive_cache_capacity(0);
  dnnl_engine_t engine;
  STEP(dnnl_engine_create(&engine, dnnl_gpu, 0));
  dnnl_stream_t stream;
  STEP(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
  int failed = matmul(engine, stream, dnnl_f32) || matmul(engine, stream, dnnl_f16);
  dnnl_stream_destroy(stream);
  dnnl_engine_destroy(engine);
  return failed;
}
