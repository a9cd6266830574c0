#include "core/safetensors.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "core/limits.hpp"

namespace lockstep {
namespace {

constexpr size_t kLengthBytes = sizeof(std::uint64_t);

/// 0 for a dtype that we do not know.
int element_size(std::string_view dtype) {
  static const std::map<std::string_view, int> sizes = {
      {"BOOL", 1}, {"U8", 1},  {"I8", 1},   {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"I16", 2},
      {"U16", 2},  {"F16", 2}, {"BF16", 2}, {"I32", 4},     {"U32", 4},     {"F32", 4},
      {"I64", 8},  {"U64", 8}, {"F64", 8},  {"F8_E8M0", 1}};
  const auto found = sizes.find(dtype);
  return found == sizes.end() ? 0 : found->second;
}

StoredTensor read_entry(const Field& entry, std::string_view data) {
  constexpr auto largest = std::numeric_limits<std::int64_t>::max();
  StoredTensor tensor{.dtype = entry["dtype"].string()};
  std::int64_t size = element_size(tensor.dtype);
  if (size == 0) throw entry["dtype"].error(fmt::format("is {}, which is not supported", tensor.dtype));
  for (const Field& extent : entry["shape"].items()) {
    tensor.shape.push_back(extent.integer(0, largest));
    if (__builtin_mul_overflow(size, tensor.shape.back(), &size)) throw entry["shape"].error("is too large");
  }

  const std::vector<Field> offsets = entry["data_offsets"].items();
  if (offsets.size() != 2) throw entry["data_offsets"].error("must be a start and an end");
  const std::int64_t start = offsets[0].integer(0, largest);
  const std::int64_t end = offsets[1].integer(start, largest);
  if (end - start != size) {
    throw entry.error(fmt::format("has {} bytes, and its shape and dtype need {}", end - start, size));
  }
  if (static_cast<size_t>(end) > data.size())
    throw entry.error("ends past the end of the file, which is cut short");
  tensor.bytes = data.substr(start, size);
  return tensor;
}

}  // namespace

StoredTensors read_safetensors(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  const std::string_view bytes = file->bytes();
  refuse_lfs_pointer(bytes, path.string());
  std::uint64_t header_size = 0;
  if (bytes.size() >= kLengthBytes) std::memcpy(&header_size, bytes.data(), kLengthBytes);
  if (header_size == 0 || header_size > bytes.size() - kLengthBytes) {
    throw bad_input("{} is not a safetensors file, or is cut short.", path.string());
  }
  require_size(header_size, kLargestSafetensorsHeader, fmt::format("The header of {}", path.string()));

  StoredTensors tensors;
  for (const auto& [name, entry] :
       parse_json(bytes.substr(kLengthBytes, header_size), path.string()).members()) {
    if (name == "__metadata__") continue;
    tensors[name] = read_entry(entry, bytes.substr(kLengthBytes + header_size));
    tensors[name].file = file;
  }
  return tensors;
}

std::string encode_safetensors(const StoredTensors& tensors) {
  // The format allows no gaps, so the widest elements go first.
  std::vector<const StoredTensors::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater{},
                           [](auto* entry) { return element_size(entry->second.dtype); });

  Json entries = Json::object();
  size_t offset = 0;
  for (const auto* entry : order) {
    const StoredTensor& tensor = entry->second;
    entries[entry->first] = {{"dtype", tensor.dtype},
                             {"shape", tensor.shape},
                             {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string header = entries.dump();
  header.append(-header.size() % kLengthBytes, ' ');

  const std::uint64_t header_size = header.size();
  std::string file(reinterpret_cast<const char*>(&header_size), kLengthBytes);
  file.reserve(kLengthBytes + header_size + offset);
  file += header;
  for (const auto* entry : order) file += entry->second.bytes;
  return file;
}

}  // namespace lockstep
