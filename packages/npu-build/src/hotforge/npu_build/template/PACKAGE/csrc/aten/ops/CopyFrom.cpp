#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::_copy_from(const at::Tensor& self, const at::Tensor& target, bool) {
  host(target).copy_(host(self));
  return target;
}

}  // namespace at_npu::native
