#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::_reshape_alias(
    const at::Tensor& self, at::IntArrayRef size, at::IntArrayRef stride) {
  return at::native::_reshape_alias(self, size, stride);
}

}  // namespace at_npu::native
