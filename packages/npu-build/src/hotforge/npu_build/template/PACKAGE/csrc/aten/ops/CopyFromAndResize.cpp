#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::_copy_from_and_resize(
    const at::Tensor& self, const at::Tensor& target) {
  return _copy_from(self, target.resize_(self.sizes()), false);
}

}  // namespace at_npu::native
