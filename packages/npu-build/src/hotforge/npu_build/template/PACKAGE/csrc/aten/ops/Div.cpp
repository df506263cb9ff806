#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::div(const at::Tensor& self, const at::Tensor& other) {
  return to_device(at::div(host(self), host(other)));
}

}  // namespace at_npu::native
