#include "data/npy.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

#include "core/error.hpp"
#include "core/escape.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct IntegerType {
  size_t size = 0;
  bool is_signed = false;
  bool is_big_endian = false;

  /// The integer at the start of `bytes`, widened to 64 bits with its sign.
  std::uint64_t load(const char* bytes) const {
    const auto byte = [&](size_t rank) -> std::uint8_t {
      return bytes[is_big_endian ? rank : size - 1 - rank];
    };
    std::uint64_t value = is_signed && byte(0) >= 0x80 ? ~std::uint64_t{0} : 0;
    for (size_t rank = 0; rank < size; ++rank) value = value << 8 | byte(rank);
    return value;
  }
};

Error damaged(const std::string& source, std::string_view what) {
  return bad_input("{} is a damaged or incomplete .npy file: {}. Write it again with one numpy.save.", source,
                   what);
}

/// Takes all before the values off `bytes`, and returns the Python dictionary that describes them.
std::string_view take_header(std::string_view& bytes, const std::string& source) {
  const auto take = [&](size_t size) {
    if (bytes.size() < size) throw damaged(source, "its header is cut short");
    const std::string_view part = bytes.substr(0, size);
    bytes.remove_prefix(size);
    return part;
  };
  const int version = static_cast<std::uint8_t>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) throw damaged(source, fmt::format("its format, {}, is unknown", version));
  const IntegerType length{.size = version == 1 ? 2U : 4U};
  const size_t size = length.load(take(length.size).data());
  require_size(size, kLargestNpyHeader, fmt::format("The header of {}", source));
  return take(size);
}

/// What the header holds for `key`, between the next `open` and `close`.
std::string_view entry(std::string_view header, std::string_view key, char open, char close,
                       const std::string& source) {
  const std::string quoted = fmt::format("'{}'", key);
  const size_t at = header.find(quoted);
  const size_t start = at == npos ? npos : header.find(open, at + quoted.size());
  const size_t end = start == npos ? npos : header.find(close, start + 1);
  if (end == npos) throw damaged(source, fmt::format("its header has no {}", key));
  return header.substr(start + 1, end - start - 1);
}

IntegerType parse_type(std::string_view header, const std::string& source) {
  const auto is_among = [](char c, std::string_view set) { return set.find(c) != npos; };
  const bool has_fields = header.find('[') != npos;
  const std::string_view code = has_fields ? "structured" : entry(header, "descr", '\'', '\'', source);
  if (code.size() != 3 || !is_among(code[0], code[2] == '1' ? "|<>" : "<>") || !is_among(code[1], "iu") ||
      !is_among(code[2], "1248")) {
    throw bad_input("{} holds values of type {}, and token ids are integers. Save one flat array of int32.",
                    source, printable(code));
  }
  return {.size = static_cast<size_t>(code[2] - '0'),
          .is_signed = code[1] == 'i',
          .is_big_endian = code[0] == '>'};
}

std::vector<std::int64_t> parse_shape(std::string_view header, const std::string& source) {
  constexpr std::string_view kDigits = "0123456789";
  const std::string_view shape = entry(header, "shape", '(', ')', source);
  std::vector<std::int64_t> sizes;
  for (size_t at = shape.find_first_of(kDigits); at != npos; at = shape.find_first_of(kDigits, at)) {
    const auto [end, error] =
        std::from_chars(shape.data() + at, shape.data() + shape.size(), sizes.emplace_back());
    if (error != std::errc()) throw damaged(source, "its shape is too large");
    at = end - shape.data();
  }
  return sizes;
}

/// A tokenizer returns the shape (1, n). Several rows may be padded, or be windows, so they are not joined.
size_t parse_count(std::string_view header, const std::string& source) {
  std::vector<std::int64_t> sizes = parse_shape(header, source);
  std::erase(sizes, 1);
  if (sizes.size() > 1) {
    throw bad_input(
        "{} has the shape ({}), and token ids are one stream. Drop any padding, and save ids.reshape(-1).",
        source, entry(header, "shape", '(', ')', source));
  }
  return sizes.empty() ? 1 : sizes.front();
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

void read_npy_ids(std::string_view bytes, const std::string& source, std::vector<std::int32_t>& ids) {
  const std::string_view header = take_header(bytes, source);
  const IntegerType type = parse_type(header, source);
  const size_t count = parse_count(header, source);
  if (bytes.size() % type.size != 0 || bytes.size() / type.size != count) {
    throw damaged(source, fmt::format("{} follow its header, for {} values of {}",
                                      counted(std::ssize(bytes), "byte"), count, counted(type.size, "byte")));
  }
  constexpr std::uint64_t kLargest = std::numeric_limits<std::int32_t>::max();
  const size_t start = ids.size();
  ids.resize(start + count);
  for (size_t index = 0; index < count; ++index) {
    const std::uint64_t id = type.load(bytes.data() + index * type.size);
    if (id > kLargest) {
      const std::string shown =
          type.is_signed ? std::to_string(static_cast<std::int64_t>(id)) : std::to_string(id);
      throw bad_input(
          "{}, index {}: {} is not a token id, which is from 0 to {}. Save the input ids, not masked labels, "
          "in a type that holds them all.",
          source, index, shown, kLargest);
    }
    ids[start + index] = static_cast<std::int32_t>(id);
  }
}

void refuse_overlong_npy(std::string_view start, const std::string& source) {
  if (start.size() < 2 * kLargestNpyHeader) return;
  const std::string_view header = take_header(start, source);
  const size_t count = parse_count(header, source);
  if (start.size() / parse_type(header, source).size > count)
    throw damaged(source, fmt::format("more than its {} values follow its header", count));
}

Array parse_npy(std::string_view bytes, const std::string& source) {
  if (!is_npy(bytes)) throw damaged(source, "it does not start as one");
  const std::string_view header = take_header(bytes, source);
  const std::string_view code = entry(header, "descr", '\'', '\'', source);
  const auto* type = std::ranges::find(kElementTypes, code, &ElementType::numpy);
  if (code.empty() || type == kElementTypes.end())
    throw bad_input("{} holds values of type {}. Save little-endian floats, int32 or int64.", source,
                    printable(code));
  if (header.find("True") != npos)
    throw bad_input("{} is in Fortran order. Save numpy.ascontiguousarray of it.", source);

  Array array{type, parse_shape(header, source), std::string(bytes)};
  double size = type->bytes;
  for (const std::int64_t extent : array.shape) size *= static_cast<double>(extent);
  if (size != static_cast<double>(bytes.size())) throw damaged(source, "its length does not fit its shape");
  return array;
}

std::string encode_npy(const Array& array) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': (", array.type->numpy);
  for (const std::int64_t extent : array.shape) header += fmt::format("{}, ", extent);
  header += "), }";
  // With the magic, the version, its length and a newline, it fills a multiple of 64 bytes.
  header.append(63 - (header.size() + kMagic.size() + 4) % 64, ' ') += '\n';
  const std::string start = {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return std::string(kMagic) + start + header + array.bytes;
}

}  // namespace lockstep
