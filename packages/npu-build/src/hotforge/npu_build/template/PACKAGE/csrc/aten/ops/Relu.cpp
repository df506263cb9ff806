#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::relu(const at::Tensor& self) {
  return to_device(at::relu(host(self)));
}

}  // namespace at_npu::native
