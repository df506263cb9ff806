#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::sqrt(const at::Tensor& self) {
  return to_device(at::sqrt(host(self)));
}

}  // namespace at_npu::native
