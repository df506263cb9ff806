#include "Common.h"

namespace at_npu::native {

at::Tensor& NPUNativeFunctions::set_(at::Tensor& self, at::Storage source) {
  return at::native::set_(self, std::move(source));
}

}  // namespace at_npu::native
