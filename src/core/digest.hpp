#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct evp_md_ctx_st;

namespace lockstep {

static_assert(std::endian::native == std::endian::little, "Digests and tensor files are little-endian.");

/// The memory of an array of numbers, which is also its little-endian encoding.
template <typename Array>
std::string_view bytes_of(const Array& values) {
  const auto bytes = std::as_bytes(std::span(values.data(), values.size()));
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The reverse, as a copy. Bytes left over at the end are ignored.
template <typename Value>
std::vector<Value> values_of(std::string_view bytes) {
  std::vector<Value> values(bytes.size() / sizeof(Value));
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(Value));
  return values;
}

/// The same two for one uint64. `bytes` must hold it.
inline constexpr std::size_t kWordBytes = sizeof(std::uint64_t);
inline std::string word_of(std::uint64_t value) { return std::string(bytes_of(std::span(&value, 1))); }
inline std::uint64_t first_word(std::string_view bytes) {
  return values_of<std::uint64_t>(bytes.substr(0, kWordBytes)).at(0);
}

/// A hash over bytes that come in pieces.
class Hasher {
 public:
  /// SHA-1 is for the hub's git object names and BLAKE2s for one InvarLock field. Ours are all SHA-256.
  enum class Algorithm { sha256, sha1, blake2s };

  Hasher() : Hasher(Algorithm::sha256) {}
  explicit Hasher(Algorithm algorithm);
  Hasher& add(std::string_view bytes);
  /// The digest in lower-case hex. This ends the hash.
  std::string hex();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256(std::string_view bytes);
/// A digest's first 16 hex digits, as a number.
std::uint64_t leading_word(const std::string& digest);

/// Whether this is a digest in lower-case hex. The hub names commits by SHA-1.
bool is_sha1(std::string_view text);
bool is_sha256(std::string_view text);

}  // namespace lockstep
