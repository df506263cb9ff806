#include "Common.h"

namespace at_npu::native {

at::Tensor& NPUNativeFunctions::zero_(at::Tensor& self) {
  host(self).zero_();
  return self;
}

}  // namespace at_npu::native
