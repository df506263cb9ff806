#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::view(const at::Tensor& self, at::IntArrayRef size) {
  return at::native::view(self, size);
}

}  // namespace at_npu::native
