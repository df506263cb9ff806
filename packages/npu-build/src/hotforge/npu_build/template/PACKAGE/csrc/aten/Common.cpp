#include "Common.h"

namespace at_npu::native {

at::Tensor host(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_cpu()) {
    return tensor;
  }
  at::Tensor alias = at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                                   at::TensorOptions().dtype(tensor.dtype()));
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  return alias;
}

at::Tensor to_device(const at::Tensor& tensor) {
  if (!tensor.defined()) {
    return tensor;
  }
  at::Tensor copy = at::empty_like(tensor, tensor.options().device(kNPU));
  host(copy).copy_(tensor);
  return copy;
}

at::ScalarType checked_type(std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                            std::optional<at::Device> device) {
  check_device(device.value_or(kNPU));
  TORCH_CHECK(c10::layout_or_default(layout) == at::kStrided, "npu tensors must be strided");
  return c10::dtype_or_default(dtype);
}

}  // namespace at_npu::native
