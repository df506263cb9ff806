#include "Common.h"

namespace at_npu::native {

const at::Tensor& NPUNativeFunctions::resize_(
    const at::Tensor& self, at::IntArrayRef size, std::optional<at::MemoryFormat> format) {
  // The CPU's version grows a storage with that storage's own allocator.
  return at::native::resize_(self, size, format);
}

}  // namespace at_npu::native
