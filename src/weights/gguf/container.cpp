// A GGUF file is "GGUF", a version and two counts; then typed metadata; a record for each tensor; and the
// tensors' bytes, each aligned. No count or length is believed before the file is seen to have room for it.

#include "weights/gguf/container.hpp"

#include <algorithm>
#include <bit>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/digest.hpp"
#include "core/escape.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lockstep::gguf {
namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr std::uint64_t kMostEntries = 1'000'000;  ///< Tensors, or keys.
constexpr std::int64_t kMostParts = 99'999;

enum class ValueType : std::uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64
};

/// Reads a header from its start. It knows what it is in the middle of, so that an error can name that.
class HeaderReader {
 public:
  explicit HeaderReader(const MappedFile& file) : file_(file), rest_(file.bytes()) {}

  size_t position() const { return file_.bytes().size() - rest_.size(); }

  void enter(std::string_view kind, std::string_view name) {
    place_ = fmt::format("the {} {}", kind, printable(shortened(name, 100)));
  }

  Error error(std::string_view complaint) const {
    return bad_input("{}: {} {}.", file_.path().string(), place_, complaint);
  }

  Error cut_short() const {
    return error("runs past the end of the file. Was a download or a copy cut short? Fetch it again");
  }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw cut_short();
    if (position() + size > kLargestJson)
      throw error(fmt::format("takes the header past the limit of {} MiB", kLargestJson / kMiB));
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <typename Number>
  Number number() {
    Number value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view string() { return take(number<std::uint64_t>()); }

  /// Each of the things that are counted takes a byte at least.
  std::uint64_t count(std::string_view things, std::uint64_t most) {
    const auto count = number<std::uint64_t>();
    if (count > most) throw error(fmt::format("has {} {}, and the limit is {}", count, things, most));
    if (count > rest_.size()) throw cut_short();
    return count;
  }

  nlohmann::json value() {
    const auto type = number<ValueType>();
    if (type != ValueType::array) return scalar(type);
    const auto item_type = number<ValueType>();
    const std::uint64_t size = count("values", values_left_);
    values_left_ -= size;
    nlohmann::json items = nlohmann::json::array();
    for (std::uint64_t i = 0; i < size; ++i) items.push_back(scalar(item_type));
    return items;
  }

 private:
  nlohmann::json scalar(ValueType type) {
    switch (type) {
      case ValueType::u8:
        return number<std::uint8_t>();
      case ValueType::i8:
        return number<std::int8_t>();
      case ValueType::u16:
        return number<std::uint16_t>();
      case ValueType::i16:
        return number<std::int16_t>();
      case ValueType::u32:
        return number<std::uint32_t>();
      case ValueType::i32:
        return number<std::int32_t>();
      case ValueType::u64:
        return number<std::uint64_t>();
      case ValueType::i64:
        return number<std::int64_t>();
      case ValueType::f32:
        return number<float>();
      case ValueType::f64:
        return number<double>();
      case ValueType::boolean:
        return number<std::uint8_t>() != 0;
      case ValueType::string:
        return std::string(string());
      case ValueType::array:
        throw error("is a list of lists, which is not implemented");
    }
    throw error(fmt::format("has a value of the unknown type {}", static_cast<std::uint32_t>(type)));
  }

  const MappedFile& file_;
  std::string_view rest_;
  std::string place_ = "the header";
  std::uint64_t values_left_ = kMostJsonValues;
};

void read_version(HeaderReader& header) {
  if (header.take(kMagic.size()) != kMagic)
    throw header.error("does not begin with GGUF. Is it the right file? Check its source");
  const auto version = header.number<std::uint32_t>();
  if (version != 0 && (version & 0xFFFF) == 0) throw header.error("is big-endian, which is not implemented");
  if (version != 2 && version != 3)
    throw header.error(fmt::format("is of version {}, and only 2 and 3 are implemented", version));
}

nlohmann::json read_metadata(HeaderReader& header, std::uint64_t keys) {
  nlohmann::json metadata = nlohmann::json::object();
  for (std::uint64_t i = 0; i < keys; ++i) {
    const std::string key(header.string());
    header.enter("key", key);
    if (!metadata.emplace(key, header.value()).second) throw header.error("is there twice");
  }
  return metadata;
}

const BlockType& read_type(HeaderReader& header) {
  const auto id = header.number<std::uint32_t>();
  const auto types = block_types();
  if (const auto found = std::ranges::find(types, id, &BlockType::id); found != types.end()) return *found;
  const std::string_view name = unread_type_name(id);
  throw header.error(name.empty() ? fmt::format("has the unknown block type {}", id)
                                  : fmt::format("has the block type {}, which is not implemented", name));
}

/// A tensor before the start of the data is known.
struct Record {
  std::string name;
  BlockTensor tensor;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

Record read_record(HeaderReader& header) {
  Record record{.name = std::string(header.string())};
  header.enter("tensor", record.name);
  const auto rank = header.number<std::uint32_t>();
  if (rank < 1 || rank > 4)
    throw header.error(fmt::format("has {} dimensions, and GGUF allows 1 to 4", rank));
  std::vector<std::int64_t> shape(rank);
  std::int64_t values = 1;
  for (std::uint32_t i = rank; i-- > 0;) {
    shape[i] = header.number<std::int64_t>();
    if (shape[i] < 1 || __builtin_mul_overflow(values, shape[i], &values) || values > std::int64_t{1} << 56)
      throw header.error(fmt::format("cannot have a dimension of {}", shape[i]));
  }
  const BlockType& type = read_type(header);
  if (shape.back() % type.values != 0) {
    throw header.error(fmt::format("has rows of {} values, which are not whole {} blocks of {}", shape.back(),
                                   type.name, type.values));
  }
  record.tensor = {&type, {std::string(type.name), shape}};
  record.offset = header.number<std::uint64_t>();
  record.size = values / type.values * type.bytes;
  return record;
}

std::uint64_t alignment_of(const Field& metadata) {
  const auto field = metadata.find("general.alignment");
  if (!field) return 32;
  const auto alignment = static_cast<std::uint64_t>(field->integer(1, 1 << 30));
  if (!std::has_single_bit(alignment)) throw field->error("must be a power of 2");
  return alignment;
}

std::string part_suffix(std::int64_t index, std::int64_t count) {
  return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

}  // namespace

bool is_gguf(const fs::path& path) {
  if (!is_file(path)) return false;
  std::string start(kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic || path.extension() == ".gguf";
}

Container read_file_alone(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  refuse_lfs_pointer(file->bytes(), path.string());
  HeaderReader header(*file);
  read_version(header);
  const std::uint64_t tensors = header.count("tensors", kMostEntries);
  const std::uint64_t keys = header.count("keys", kMostEntries);
  Container container{.metadata = Field(read_metadata(header, keys), path.string()), .files = {file}};
  header.enter("list of", "tensors");
  std::vector<Record> records;
  while (records.size() < tensors) records.push_back(read_record(header));

  const auto aligned = [step = alignment_of(container.metadata)](std::uint64_t at) {
    return (at + step - 1) / step * step;
  };
  const std::uint64_t start = aligned(header.position());
  std::uint64_t offset = 0;
  for (Record& record : records) {
    header.enter("tensor", record.name);
    // llama.cpp demands this too. It shows when a file's writer meant another block size by a type's number.
    if (record.offset != offset) {
      throw header.error(
          fmt::format("is at the offset {}, and the tensors before it end at {}", record.offset, offset));
    }
    if (start + offset + record.size > file->bytes().size()) throw header.cut_short();
    record.tensor.stored.bytes = file->bytes().substr(start + offset, record.size);
    record.tensor.stored.file = file;
    if (!container.tensors.emplace(record.name, record.tensor).second) throw header.error("is there twice");
    offset = aligned(offset + record.size);
  }
  file->release(file->bytes().substr(0, header.position()));
  return container;
}

Container read_container(const fs::path& first, const PartFinder& find_part) {
  Container whole = read_file_alone(first);
  const auto count_field = whole.metadata.find("split.count");
  // llama-gguf-split leaves a count of 0 in a file that it has merged.
  const std::int64_t count = count_field ? count_field->integer(0, kMostParts) : 0;
  if (count <= 1) return whole;

  const std::string name = first.filename().string();
  const std::string suffix = part_suffix(0, count);
  if (whole.metadata["split.no"].integer() != 0 || !name.ends_with(suffix)) {
    throw bad_input("{} is one of {} parts. Give the first, whose name must end in {}.", first.string(),
                    count, suffix);
  }
  for (std::int64_t index = 1; index < count; ++index) {
    const fs::path path = find_part(name.substr(0, name.size() - suffix.size()) + part_suffix(index, count));
    Container part = read_file_alone(path);
    if (part.metadata["split.no"].integer() != index || part.metadata["split.count"].integer() != count)
      throw bad_input("{} is not part {} of {}, as its name says.", path.string(), index + 1, count);
    whole.files.push_back(part.files.front());
    whole.tensors.merge(part.tensors);
    if (!part.tensors.empty()) {
      throw bad_input("{}: the tensor {} is in an earlier part too.", path.string(),
                      printable(part.tensors.begin()->first));
    }
  }
  const Field expected = whole.metadata["split.tensors.count"];
  if (expected.integer() != std::ssize(whole.tensors))
    throw expected.error(
        fmt::format("is {}, and the parts hold {}", expected.integer(), whole.tensors.size()));
  return whole;
}

}  // namespace lockstep::gguf
