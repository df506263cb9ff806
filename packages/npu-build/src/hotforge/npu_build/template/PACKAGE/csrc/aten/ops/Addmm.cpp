#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::addmm(
    const at::Tensor& self, const at::Tensor& left, const at::Tensor& right, const at::Scalar& beta,
    const at::Scalar& alpha) {
  return to_device(at::addmm(host(self), host(left), host(right), beta, alpha));
}

}  // namespace at_npu::native
