// Writes the cases' kernels as SPIR-V, so that no compiler is loaded in a process that is measured.

#include <iostream>
#include <string>

#include "../examples/spirv.hpp"

int main() {
  std::string source = R"(
    kernel void four(global int *to, global int *from, int scale, int shift) {
      to[get_global_id(0)] = from[get_global_id(0)] * scale + shift;
    }
    kernel void many()";
  std::string sum = "0";
  for (int i = 0; i < 16; i++) {
    auto n = std::to_string(i);
    source += (i ? ", global int *p" : "global int *p") + n + ", int v" + n;
    sum += " + *p" + n + " * v" + n;
  }
  auto module = spirv((source + ") { *p0 = " + sum + "; }").c_str());
  std::cout.write(reinterpret_cast<const char *>(module.data()), module.size());
}
