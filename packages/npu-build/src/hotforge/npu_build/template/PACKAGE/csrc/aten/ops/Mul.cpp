#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::mul(const at::Tensor& self, const at::Tensor& other) {
  return to_device(at::mul(host(self), host(other)));
}

}  // namespace at_npu::native
