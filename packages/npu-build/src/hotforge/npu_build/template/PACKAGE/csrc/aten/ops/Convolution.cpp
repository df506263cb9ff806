#include "Common.h"

namespace at_npu::native {

at::Tensor NPUNativeFunctions::convolution_overrideable(
    const at::Tensor& input, const at::Tensor& weight, const std::optional<at::Tensor>& bias,
    at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation, bool transposed,
    at::IntArrayRef output_padding, int64_t groups) {
  return to_device(at::convolution(host(input), host(weight), host(bias.value_or(at::Tensor())),
                                   stride, padding, dilation, transposed, output_padding, groups));
}

}  // namespace at_npu::native
