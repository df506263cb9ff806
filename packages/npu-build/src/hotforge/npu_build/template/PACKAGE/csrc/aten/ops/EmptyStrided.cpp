#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::empty_strided(
    at::IntArrayRef size, at::IntArrayRef stride, std::optional<at::ScalarType> dtype,
    std::optional<at::Layout> layout, std::optional<at::Device> device, std::optional<bool>) {
  const c10::DispatchKeySet keys(c10::DispatchKey::PrivateUse1);
  return at::detail::empty_strided_generic(size, stride, allocator(), keys,
                                           checked_type(dtype, layout, device));
}

}  // namespace at_npu::native
