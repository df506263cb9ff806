#include "Common.h"

namespace at_npu::native {

at::Tensor& NPUNativeFunctions::set_(
    at::Tensor& self, at::Storage source, int64_t offset, at::IntArrayRef size,
    at::IntArrayRef stride) {
  return at::native::set_storage_cpu_(self, std::move(source), offset, size, stride);
}

}  // namespace at_npu::native
