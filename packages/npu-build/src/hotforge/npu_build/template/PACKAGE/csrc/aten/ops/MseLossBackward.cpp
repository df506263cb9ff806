#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::mse_loss_backward(
    const at::Tensor& grad, const at::Tensor& self, const at::Tensor& target, int64_t reduction) {
  return to_device(at::mse_loss_backward(host(grad), host(self), host(target), reduction));
}

}  // namespace at_npu::native
