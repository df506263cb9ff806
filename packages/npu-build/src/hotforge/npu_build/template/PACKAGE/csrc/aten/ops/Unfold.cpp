#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::unfold(
    const at::Tensor& self, int64_t dimension, int64_t size, int64_t step) {
  return at::native::unfold(self, dimension, size, step);
}

}  // namespace at_npu::native
