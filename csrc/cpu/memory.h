// Memory for the CPU kernels. Faulting in fresh pages can cost more than the solve itself.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// Asks for huge pages, as NumPy does for its large arrays. It is only advice, so a refusal is harmless.
inline void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < 2 * kHugePage) return;
  const uintptr_t page = 4096, start = (reinterpret_cast<uintptr_t>(data) + page - 1) / page * page;
  madvise(reinterpret_cast<void*>(start), (bytes - page) / page * page, MADV_HUGEPAGE);
#endif
}

// A thread's workspace, which is kept between calls unless it is large.
class Workspace {
 public:
  ~Workspace() { free(data_); }

  static Workspace& of_this_thread() {
    static thread_local Workspace workspace;
    return workspace;
  }

  // Null if there is no memory.
  void* reserve(size_t bytes) {
    if (bytes > size_) {
      release();
      if (posix_memalign(&data_, bytes < 2 * kHugePage ? 128 : kHugePage, bytes)) return data_ = nullptr;
      advise_huge_pages(data_, size_ = bytes);
    }
    return data_;
  }

  void trim() {
    if (size_ > kKept) release();
  }

 private:
  static constexpr size_t kKept = size_t{64} << 20;

  void release() {
    free(data_);
    data_ = nullptr;
    size_ = 0;
  }

  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace
