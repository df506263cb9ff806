#include <ATen/native/CPUFallback.h>
#include <torch/library.h>

#include "Common.h"

namespace at_npu::native {

// Every operator that the YAML does not list: copy to the CPU, compute, and copy back.
static void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  at::native::cpu_fallback(op, stack);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&fall_back>());
}

}  // namespace at_npu::native
