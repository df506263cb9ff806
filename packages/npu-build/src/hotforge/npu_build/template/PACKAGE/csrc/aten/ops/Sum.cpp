#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::sum(
    const at::Tensor& self, at::OptionalIntArrayRef dim, bool keepdim,
    std::optional<at::ScalarType> dtype) {
  return to_device(at::sum(host(self), dim, keepdim, dtype));
}

}  // namespace at_npu::native
