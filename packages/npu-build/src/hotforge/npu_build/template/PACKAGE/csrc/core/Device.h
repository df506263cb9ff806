#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Device.h>

namespace at_npu {

constexpr c10::DeviceType kNPU = c10::DeviceType::PrivateUse1;
constexpr c10::DeviceIndex kDeviceCount = 1;

c10::Allocator* allocator();
size_t memory_allocated();

inline void check_device(c10::Device device) {
  TORCH_CHECK(device.type() == kNPU && device.index() < kDeviceCount, "there is no device ", device);
}

}  // namespace at_npu
