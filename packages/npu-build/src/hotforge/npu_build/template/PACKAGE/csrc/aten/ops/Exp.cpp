#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::exp(const at::Tensor& self) {
  return to_device(at::exp(host(self)));
}

}  // namespace at_npu::native
