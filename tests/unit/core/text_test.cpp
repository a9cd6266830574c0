#include "core/text.hpp"

#include "support/catch.hpp"

using namespace lockstep;

TEST_CASE("a size is read as people type it") {
  CHECK(size_in_bytes("800MB") == 800'000'000);
  CHECK(size_in_bytes(" 6 g") == 6'000'000'000);
  CHECK(size_in_bytes("0.07kB") == 70);
  CHECK(size_in_bytes("7.5GiB") == std::int64_t{15} << 29);
  CHECK(size_in_bytes("2Ti") == std::int64_t{2} << 40);
}

TEST_CASE("a size that could mean two things, or none, is not read") {
  const std::string text = GENERATE("", "8", "GB", "-1GB", "1,5GB", "1e3MB", "50%", "8GBs", "9999999999TB");
  CHECK_FALSE(size_in_bytes(text));
}
