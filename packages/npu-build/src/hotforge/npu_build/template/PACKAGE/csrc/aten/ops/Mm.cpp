#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::mm(const at::Tensor& self, const at::Tensor& other) {
  return to_device(at::mm(host(self), host(other)));
}

}  // namespace at_npu::native
