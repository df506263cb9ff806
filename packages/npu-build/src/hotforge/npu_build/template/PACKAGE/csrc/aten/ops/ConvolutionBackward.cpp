#include "Common.h"

namespace at_npu::native {

std::tuple<at::Tensor, at::Tensor, at::Tensor> NPUNativeFunctions::convolution_backward_overrideable(
    const at::Tensor& grad, const at::Tensor& input, const at::Tensor& weight,
    at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation, bool transposed,
    at::IntArrayRef output_padding, int64_t groups, std::array<bool, 3> wanted) {
  const int64_t channels = grad.size(1);
  auto [of_input, of_weight, of_bias] =
      at::convolution_backward(host(grad), host(input), host(weight), at::IntArrayRef(channels),
                               stride, padding, dilation, transposed, output_padding, groups, wanted);
  return {to_device(of_input), to_device(of_weight), to_device(of_bias)};
}

}  // namespace at_npu::native
