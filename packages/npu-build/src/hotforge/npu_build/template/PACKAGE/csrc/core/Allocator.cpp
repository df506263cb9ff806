#include <c10/core/impl/alloc_cpu.h>

#include <atomic>
#include <cstring>

#include "@PACKAGE@/csrc/core/Device.h"

namespace at_npu {
namespace {

std::atomic<size_t> bytes_in_use{0};

// Host memory stands in for the device's. Call the device's own allocator here.
struct HostAllocator final : c10::Allocator {
  struct Block {
    void* data;
    size_t size;
  };

  static void release(void* context) {
    auto* block = static_cast<Block*>(context);
    bytes_in_use -= block->size;
    c10::free_cpu(block->data);
    delete block;
  }

  c10::DataPtr allocate(size_t size) override {
    auto* block = new Block{c10::alloc_cpu(size), size};
    bytes_in_use += size;
    return {block->data, block, &release, c10::Device(kNPU, 0)};
  }

  void copy_data(void* target, const void* source, size_t size) const override {
    std::memcpy(target, source, size);
  }
};

HostAllocator host_allocator;
REGISTER_ALLOCATOR(kNPU, &host_allocator)

}  // namespace

c10::Allocator* allocator() { return &host_allocator; }

size_t memory_allocated() { return bytes_in_use; }

}  // namespace at_npu
