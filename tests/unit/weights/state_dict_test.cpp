#include "core/digest.hpp"
#include "core/error.hpp"
#include "support/catch.hpp"
#include "weights/pickle.hpp"
#include "weights/strided.hpp"

using namespace lockstep;
using namespace std::string_literals;

TEST_CASE("a number of 2^31 or more is widened to the 8 bytes that LibTorch reads") {
  const std::string start = "\x80\x02}X\1\0\0\0k\x8a"s;
  CHECK(screen_pickle(start + "\5\0\0\0\x80\0s."s, "file") == start + "\x08\0\0\0\x80\0\0\0\0s."s);
}

TEST_CASE("an OrderedDict becomes a dict, without its attributes") {
  const std::string key = "X\1\0\0\0k"s;
  const std::string pickle = "\x80\2ccollections\nOrderedDict\nq\0)R"s + key + "h\0)Rs}"s + key + "K\1sb.";
  CHECK(screen_pickle(pickle, "file") == "\x80\2}q\0"s + key + "}s.");
}

TEST_CASE("pickles that the unpickler would trust are refused") {
  const std::string key = "}X\1\0\0\0k"s;
  const std::string body =
      GENERATE_COPY("}r\xff\xff\xff\x7f"s,                                       // A huge memo.
                    key + "(X\7\0\0\0storageKcX\1\0\0\0000X\3\0\0\0cpuK\1tQs"s,  // A number for a dtype.
                    key + "J\xff\xff\xff\xffs"s,                                 // A negative number.
                    "}q\0X\1\0\0\0kh\0s"s,                                       // A dict in itself.
                    key + key + key + key + key + "K\1sssss",                    // Deep dicts.
                    key + "\x88" + std::string(100, '\x85') + "s",               // Deep tuples.
                    "R"s, "}(t"s, "}u"s);
  CHECK_THROWS_AS(screen_pickle("\x80\x02" + body + ".", "file"), Error);
}

TEST_CASE("a strided tensor is the file's own bytes if they are in order, and else a copy in order") {
  const std::string storage = "abcdefgh";
  std::int64_t allowance = 10;
  const auto read = [&](std::vector<std::int64_t> shape, std::int64_t offset,
                        std::vector<std::int64_t> strides) {
    return row_major({{"U8", std::move(shape), storage}, 1, offset, std::move(strides)}, allowance, "tensor");
  };
  CHECK(read({2, 1, 3}, 2, {3, 99, 1}).bytes.data() == &storage[2]);
  CHECK(read({2, 3}, 1, {1, 2}).bytes == "bdfceg");
  CHECK(read({}, 7, {}).bytes == "h");
  CHECK(read({0, 3}, 99, {3, 1}).bytes.empty());
  CHECK_THROWS_AS(read({2, 3}, 3, {3, 1}), Error);
  CHECK_THROWS_AS(read({3, 3}, 0, {INT64_MAX, 1}), Error);
  CHECK_THROWS_AS(read({5}, 0, {0}), Error);
  CHECK(read({4}, 0, {0}).bytes == "aaaa");
}
