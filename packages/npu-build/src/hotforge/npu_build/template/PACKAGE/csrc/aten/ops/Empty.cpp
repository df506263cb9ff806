#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::empty(
    at::IntArrayRef size, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
    std::optional<at::Device> device, std::optional<bool>, std::optional<at::MemoryFormat> format) {
  const c10::DispatchKeySet keys(c10::DispatchKey::PrivateUse1);
  return at::detail::empty_generic(size, allocator(), keys, checked_type(dtype, layout, device),
                                   format);
}

}  // namespace at_npu::native
