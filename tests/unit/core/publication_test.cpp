#include "core/publication.hpp"

#include <map>

#include "core/error.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

namespace lockstep::test {
namespace {

using Listing = std::map<std::string, std::string>;

struct Results {
  TemporaryFolder root;
  fs::path folder = root.path() / "out";

  Publication start() const { return {folder, {"a.json", "a.xml", "extra"}}; }
  void publish(const std::string& run) const { start().publish({{"a.xml", run}, {"a.json", run}}); }

  Listing listing() const {
    Listing files;
    for (const fs::path& path : fs::recursive_directory_iterator(root.path())) {
      if (is_file(path)) files[path.lexically_relative(root.path())] = read_file(path);
    }
    return files;
  }
};

TEST_CASE_METHOD(Results, "Runs that fail leave no result, and keep the earlier one") {
  publish("1");
  start();
  CHECK(start().keeps_earlier());
  CHECK(listing() == Listing{{"out/.previous/a.json", "1"}, {"out/.previous/a.xml.previous", "1"}});
  publish("2");
  CHECK(listing() == Listing{{"out/a.json", "2"}, {"out/a.xml", "2"}});
  CHECK_FALSE(is_there(folder / kPreviousName));
}

TEST_CASE_METHOD(Results, "Other people's files stay, and a result that is not replaced goes") {
  start().publish({{"extra", "1"}, {"a.json", "1"}});
  write_file(folder / "notes.txt", "mine");
  publish("2");
  CHECK(listing() == Listing{{"out/a.json", "2"}, {"out/a.xml", "2"}, {"out/notes.txt", "mine"}});
}

TEST_CASE_METHOD(Results, "The folder stays the same one, also behind a link") {
  publish("1");
  fs::permissions(folder, fs::perms::owner_all);
  fs::create_directory_symlink(folder, root.path() / "link");
  Publication(root.path() / "link/", {"a.json", "a.xml"}).publish({{"a.json", "2"}});
  CHECK(fs::status(folder).permissions() == fs::perms::owner_all);
  CHECK(read_file(root.path() / "link/a.json") == "2");
  CHECK(fs::is_symlink(root.path() / "link"));
}

TEST_CASE_METHOD(Results, "What a kill left half done is picked up, and the earlier result is whole") {
  publish("1");
  SECTION("while it was withdrawn") {
    make_folder(folder / kPreviousName);
    fs::rename(folder / "a.json", folder / kPreviousName / "a.json");
  }
  SECTION("while the next was published") {
    start();
    write_file(folder / "a.xml", "2");
  }
  if (GENERATE(false, true)) fs::rename(folder, root.path() / ".out.incomplete");
  start();
  CHECK(listing() == Listing{{"out/.previous/a.json", "1"}, {"out/.previous/a.xml.previous", "1"}});
}

TEST_CASE("A message shows a name's control characters, and keeps its own lines") {
  const Error error =
      bad_input("{}:\n{} {:.2f} {}", "a\nPASS\x1b[2J", fs::path("\xff").string(), 0.5, Lines{"b\nc"});
  CHECK(std::string(error.what()) == "a\\x0aPASS\\x1b[2J:\n\\xff 0.50 b\nc");
}

}  // namespace
}  // namespace lockstep::test
