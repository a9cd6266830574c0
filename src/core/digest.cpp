#include "core/digest.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>

#include "core/error.hpp"

namespace lockstep {
namespace {

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

Hasher::Hasher(Algorithm algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* method = algorithm == Algorithm::sha256 ? EVP_sha256()
                         : algorithm == Algorithm::sha1 ? EVP_sha1()
                                                        : EVP_blake2s256();
  if (!context_ || EVP_DigestInit_ex(context_.get(), method, nullptr) != 1) {
    throw run_failed("OpenSSL does not provide {}. Check its configuration.", EVP_MD_name(method));
  }
}

Hasher& Hasher::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  return *this;
}

std::string Hasher::hex() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
  std::string text;
  for (unsigned i = 0; i < size; ++i) text += fmt::format("{:02x}", digest[i]);
  return text;
}

std::string sha256(std::string_view bytes) { return Hasher().add(bytes).hex(); }

std::uint64_t leading_word(const std::string& digest) {
  return std::stoull(digest.substr(0, 16), nullptr, 16);
}

bool is_sha1(std::string_view text) { return text.size() == 40 && is_hex(text); }

bool is_sha256(std::string_view text) { return text.size() == 64 && is_hex(text); }

}  // namespace lockstep
