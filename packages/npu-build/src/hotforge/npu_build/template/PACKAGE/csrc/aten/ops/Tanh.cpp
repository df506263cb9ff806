#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::tanh(const at::Tensor& self) {
  return to_device(at::tanh(host(self)));
}

}  // namespace at_npu::native
