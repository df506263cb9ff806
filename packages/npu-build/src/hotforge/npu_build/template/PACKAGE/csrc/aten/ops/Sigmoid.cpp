#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::sigmoid(const at::Tensor& self) {
  return to_device(at::sigmoid(host(self)));
}

}  // namespace at_npu::native
