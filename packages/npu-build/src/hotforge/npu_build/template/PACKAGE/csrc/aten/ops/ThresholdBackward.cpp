#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::threshold_backward(
    const at::Tensor& grad, const at::Tensor& self, const at::Scalar& threshold) {
  return to_device(at::threshold_backward(host(grad), host(self), threshold));
}

}  // namespace at_npu::native
