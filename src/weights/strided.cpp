#include "weights/strided.hpp"

#include <cstring>
#include <memory>

#include "core/error.hpp"

namespace lockstep {
namespace {

/// Steps through the indices as an odometer does. The view must lie inside its storage.
std::string gathered(const StridedTensor& view, std::int64_t count) {
  const std::vector<std::int64_t>& shape = view.storage.shape;
  const std::int64_t size = view.element_bytes;
  std::string bytes(count * size, '\0');
  std::vector<std::int64_t> index(shape.size());
  for (std::int64_t i = 0, at = view.offset; i < count; ++i) {
    std::memcpy(&bytes[i * size], &view.storage.bytes[at * size], size);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) {
        at += view.strides[axis];
        break;
      }
      at -= (shape[axis] - 1) * view.strides[axis];
      index[axis] = 0;
    }
  }
  return bytes;
}

}  // namespace

StoredTensor row_major(const StridedTensor& view, std::int64_t& copy_allowance, const std::string& what) {
  StoredTensor tensor = view.storage;
  const std::int64_t stored = std::ssize(tensor.bytes) / view.element_bytes;
  std::int64_t count = 1;
  std::int64_t last = view.offset;
  bool is_in_order = true;
  bool fits = view.offset >= 0 && view.strides.size() == tensor.shape.size();
  for (size_t axis = tensor.shape.size(); fits && axis-- > 0;) {
    const std::int64_t extent = tensor.shape[axis];
    const std::int64_t stride = view.strides[axis];
    is_in_order &= extent == 1 || stride == count;
    std::int64_t reach = 0;
    fits = extent >= 0 && stride >= 0 && !__builtin_mul_overflow(count, extent, &count) &&
           !__builtin_mul_overflow(extent - 1, stride, &reach) && !__builtin_add_overflow(last, reach, &last);
  }
  if (!fits || (count > 0 && last >= stored))
    throw bad_input("{} does not lie within its storage of {} values. The file is damaged.", what, stored);
  if (count == 0 || is_in_order) {
    tensor.bytes =
        tensor.bytes.substr(count == 0 ? 0 : view.offset * view.element_bytes, count * view.element_bytes);
    return tensor;
  }

  if (count > copy_allowance / view.element_bytes)
    throw bad_input("{} repeats the file's values too often. Save the model as safetensors.", what);
  copy_allowance -= count * view.element_bytes;
  // `file` still points to the file, and now keeps the copy alive too.
  const auto owner = std::make_shared<std::pair<std::shared_ptr<const MappedFile>, std::string>>(
      tensor.file, gathered(view, count));
  if (tensor.file) tensor.file->release(tensor.bytes);
  tensor.bytes = owner->second;
  tensor.file = {owner, owner->first.get()};
  return tensor;
}

}  // namespace lockstep
