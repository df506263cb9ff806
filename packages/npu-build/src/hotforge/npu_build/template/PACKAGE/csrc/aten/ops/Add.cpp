#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::add(
    const at::Tensor& self, const at::Tensor& other, const at::Scalar& alpha) {
  return to_device(at::add(host(self), host(other), alpha));
}

}  // namespace at_npu::native
