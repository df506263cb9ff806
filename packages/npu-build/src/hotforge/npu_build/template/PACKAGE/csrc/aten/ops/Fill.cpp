#include "Common.h"

namespace at_npu::native {

at::Tensor& NPUNativeFunctions::fill_(at::Tensor& self, const at::Scalar& value) {
  host(self).fill_(value);
  return self;
}

}  // namespace at_npu::native
