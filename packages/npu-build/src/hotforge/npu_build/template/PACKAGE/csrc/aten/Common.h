#pragma once

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>

#include "NPUNativeFunctions.h"
#include "@PACKAGE@/csrc/core/Device.h"

namespace at_npu::native {

// A CPU tensor over the same memory. With it the operators borrow ATen's CPU kernels; on a real
// device, each would launch its own kernel instead.
at::Tensor host(const at::Tensor& tensor);

// A copy of a CPU tensor, on the device.
at::Tensor to_device(const at::Tensor& tensor);

// The type of a new tensor, after checking its other options.
at::ScalarType checked_type(std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                            std::optional<at::Device> device);

}  // namespace at_npu::native
