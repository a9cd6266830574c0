#include "support/files.hpp"

#include <iterator>

#include "core/digest.hpp"
#include "core/parallel.hpp"
#include "core/safetensors.hpp"
#include "support/catch.hpp"

using namespace lockstep;
using test::check_error;

TEST_CASE("digests match the standards' examples") {
  CHECK(sha256("abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  CHECK(Hasher(Hasher::Algorithm::blake2s).add("a").add("bc").hex() ==
        "508c5e8c327c14e2e1a72ba34eeb452f37458b209ed63a294d999b4c86675982");
}

TEST_CASE("files that cannot all be written leave the earlier ones, and nothing else") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.write("a.txt", "old");
  check_error(Status::run_failed, {"a.txt"}, [&] {
    write_files(folder.path(), {{"a.txt", "new"}, {"a.txt/b", ""}});
  });
  check_error(Status::bad_input, {"two outputs"}, [&] {
    write_files(folder.path(), {{"a.txt", "new"}, {"./a.txt", ""}});
  });
  CHECK(read_file(path) == "old");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("writers of the same files take turns, and clear away a killed one's draft") {
  const test::TemporaryFolder folder;
  folder.write(draft_of("a").string(), "left by a killed run");
  for (int round = 0; round < 20; ++round) {
    parallel_for(4, 4, [&](size_t writer) {
      const std::string content(1000 + writer, 'x');
      write_files(folder.path(), {{"a", content}, {"b", content}, {"c", content}});
    });
    const std::string first = read_file(folder.path() / "a");
    CHECK((first.size() < 1004 && first == read_file(folder.path() / "b") &&
           first == read_file(folder.path() / "c")));
  }
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 3);
}

TEST_CASE("file errors name the path and carry the right status") {
  const test::TemporaryFolder folder;
  check_error(Status::bad_input, {"absent", "No such file"}, [&] { read_file(folder.path() / "absent"); });
  check_error(Status::bad_input, {"is a folder"}, [&] { read_file(folder.path()); });
  check_error(Status::run_failed, {"a.txt"}, [&] { write_file(folder.write("a.txt", "") / "b", ""); });
}

TEST_CASE("safetensors files") {
  const test::TemporaryFolder folder;
  const std::vector<float> numbers = {1, 2, 3, 4, 5, 6};
  const std::string file = encode_safetensors(
      {{"a", {"BOOL", {3}, std::string_view("\1\0\1", 3)}}, {"b", {"F32", {2, 3}, bytes_of(numbers)}}});

  SECTION("come back as written, aligned") {
    const StoredTensors tensors = read_safetensors(folder.write("t", file));
    CHECK(tensors.at("b").shape == std::vector<std::int64_t>{2, 3});
    CHECK(std::string(tensors.at("b").bytes) == std::string(bytes_of(numbers)));
    CHECK(reinterpret_cast<std::uintptr_t>(tensors.at("b").bytes.data()) % sizeof(float) == 0);
  }
  SECTION("are refused when cut short") {
    for (size_t size = 0; size < file.size(); size += 7) {
      check_error(Status::bad_input, {"cut short"},
                  [&] { read_safetensors(folder.write("t", file.substr(0, size))); });
    }
  }
  SECTION("are refused when a shape does not fit its bytes") {
    const std::string wrong = encode_safetensors({{"b", {"F32", {7}, bytes_of(numbers)}}});
    check_error(Status::bad_input, {"b has 24 bytes", "28"},
                [&] { read_safetensors(folder.write("t", wrong)); });
  }
  SECTION("are told from a Git LFS pointer") {
    const fs::path pointer = folder.write("t", "version https://git-lfs.github.com/spec/v1\n");
    check_error(Status::bad_input, {"git lfs pull"}, [&] { read_safetensors(pointer); });
  }
}
