#include "Common.h"

namespace at_npu::native {

at::Scalar NPUNativeFunctions::_local_scalar_dense(const at::Tensor& self) {
  return at::_local_scalar_dense(host(self));
}

}  // namespace at_npu::native
