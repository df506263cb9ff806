#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::neg(const at::Tensor& self) {
  return to_device(at::neg(host(self)));
}

}  // namespace at_npu::native
