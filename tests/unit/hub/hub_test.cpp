// What needs no server. tests/e2e/test_hub.py has the downloads.
#include "hub/hub.hpp"

#include <cstdlib>
#include <map>

#include "core/text.hpp"
#include "hub/cache.hpp"
#include "hub/http.hpp"
#include "hub/variables.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace lockstep;
using test::check_error;

namespace {

/// Sets variables, and puts them back. An empty value counts as unset.
class Variables {
 public:
  ~Variables() {
    for (const auto& [name, value] : before_) setenv(name.c_str(), value.c_str(), 1);
  }

  void set(const std::string& name, const std::string& value) {
    before_.emplace(name, environment(name.c_str()).value_or(""));
    setenv(name.c_str(), value.c_str(), 1);
  }

 private:
  std::map<std::string, std::string> before_;
};

/// An empty HF_HOME, and none of the user's settings.
struct Home {
  Home() {
    for (const char* name : {"HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH", "XDG_CACHE_HOME",
                             "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HUGGINGFACE_HUB_CACHE",
                             "HUGGING_FACE_HUB_TOKEN", "TRANSFORMERS_OFFLINE"}) {
      variables.set(name, "");
    }
    variables.set("HF_HOME", folder.path());
  }

  void add(const std::string& repo, const std::string& revision, const std::string& commit,
           const std::string& name, std::string_view content) const {
    folder.write(fs::path("hub") / repo / "refs" / revision, commit);
    folder.write(fs::path("hub") / repo / "snapshots" / commit / name, content);
  }

  static HubRepo cached(std::string_view id) { return {id, RepoKind::model, false, {}}; }

  test::TemporaryFolder folder;
  Variables variables;
  const std::string first = std::string(40, 'a');
  const std::string second = std::string(40, 'b');
};

}  // namespace

TEST_CASE("hub ids are told from paths and from names that would leave the cache") {
  for (const char* id : {"gpt2", "Qwen/Qwen2.5-0.5B", "a/b@v1.0", "gpt2@refs/pr/7"}) {
    CAPTURE(id);
    CHECK(is_hub_id(id));
  }
  for (const char* id : {"", "./gpt2", "../gpt2", "/models/gpt2", "a/b/c", "a/", "a--b", "a b", "a?b",
                         "@main", "a@", "a@..", "a@x/../../y", "a@/x", "a@x\r\nHost: y"}) {
    CAPTURE(id);
    CHECK_FALSE(is_hub_id(id));
  }
}

TEST_CASE("names are text in a URL, and an origin has a port and no secret") {
  CHECK(hub::url_encode("refs/pr/1?a#b %\xC3\xA9") == "refs%2Fpr%2F1%3Fa%23b%20%25%C3%A9");
  CHECK(hub::url_encode("a b/c.json", "/") == "a%20b/c.json");
  CHECK(hub::origin_of("https://user:secret@example.org/a?signature=1") == "https://example.org:443");
  CHECK(hub::origin_of("http://example.org:443") == "http://example.org:443");
}

TEST_CASE_METHOD(Home, "the cache's variables override each other in Hugging Face's order") {
  variables.set("HF_HOME", "");
  variables.set("HOME", "/h");
  CHECK(hub::cache_folder() == "/h/.cache/huggingface/hub");
  variables.set("XDG_CACHE_HOME", "/x");
  CHECK(hub::cache_folder() == "/x/huggingface/hub");
  variables.set("HF_HOME", "~/hf");
  CHECK(hub::cache_folder() == "/h/hf/hub");
  variables.set("HUGGINGFACE_HUB_CACHE", "/older");
  CHECK(hub::cache_folder() == "/older");
  variables.set("HF_HUB_CACHE", "/c");
  CHECK(hub::cache_folder() == "/c");
}

TEST_CASE_METHOD(Home, "a folder's variable is expanded as by Python's expanduser and expandvars") {
  variables.set("HOME", "/h");
  variables.set("HF_HUB_CACHE", "~");
  CHECK(hub::cache_folder() == "/h");
  variables.set("HF_HUB_CACHE", "$HOME/a${HOME}b/$HOME_UNSET/${HOME/$");
  CHECK(hub::cache_folder() == "/h/a/hb/$HOME_UNSET/${HOME/$");
}

TEST_CASE_METHOD(Home, "the newer variable decides whether the network is forbidden") {
  variables.set("TRANSFORMERS_OFFLINE", "1");
  CHECK(hub::offline_variable().value_or("") == "TRANSFORMERS_OFFLINE");
  variables.set("HF_HUB_OFFLINE", "0");
  CHECK(!hub::offline_variable().has_value());
}

TEST_CASE_METHOD(Home, "the token comes from HF_TOKEN or the saved file, and cannot add a header") {
  CHECK(!hub::access_token().has_value());
  folder.write("token", "saved\r\n");
  CHECK(hub::access_token().value_or("") == "saved");
  variables.set("HUGGING_FACE_HUB_TOKEN", "older");
  CHECK(hub::access_token().value_or("") == "older");
  variables.set("HF_TOKEN", "given");
  CHECK(hub::access_token().value_or("") == "given");
  variables.set("HF_TOKEN", "a\r\nX-Other: b");
  check_error(Status::bad_input, {"HF_TOKEN"}, hub::access_token);
  variables.set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  CHECK(!hub::access_token().has_value());
}

TEST_CASE_METHOD(Home, "each revision finds its own snapshot, and no other") {
  add("models--a--b", "main", first, "config.json", "on main");
  add("models--a--b", "refs/pr/1", second, "other.json", "in the request");
  CHECK(cached("a/b").commit() == first);
  CHECK(read_file(cached("a/b").file("config.json")) == "on main");
  CHECK(read_file(cached("a/b@refs/pr/1").file("other.json")) == "in the request");
  CHECK(read_file(cached("a/b@" + second).file("other.json")) == "in the request");
  CHECK(!cached("a/b").find("other.json").has_value());
}

TEST_CASE_METHOD(Home, "short and full ids find what was cached under either") {
  add("models--gpt2", "main", first, "config.json", "short");
  add("models--distilbert--distilgpt2", "main", second, "config.json", "full");
  CHECK(read_file(cached("gpt2").file("config.json")) == "short");
  CHECK(read_file(cached("openai-community/gpt2").file("config.json")) == "short");
  CHECK(read_file(cached("distilgpt2").file("config.json")) == "full");
}

TEST_CASE_METHOD(Home, "a file that is not cached is told from one that does not exist") {
  check_error(Status::bad_input, {"a/b", "--allow-network", "local file"}, [] { cached("a/b").file("x"); });
  add("models--a--b", "main", first, "config.json", "");
  check_error(Status::bad_input, {"x of a/b", "--allow-network"}, [] { cached("a/b").file("x"); });
  folder.write("hub/models--a--b/.no_exist/" + first + "/x", "");
  check_error(Status::bad_input, {"a/b has no file x"}, [] { cached("a/b").file("x"); });
}

TEST_CASE_METHOD(Home, "neither a file's name nor a ref leads out of the snapshot") {
  add("models--a--b", "main", first, "config.json", "");
  check_error(Status::bad_input, {"../../refs/main"}, [] { cached("a/b").file("../../refs/main"); });
  folder.write("hub/models--a--b/refs/main", "../refs");
  CHECK(!cached("a/b").find("main").has_value());
}

TEST_CASE_METHOD(Home, "links are relative, and one whose blob is gone is replaced") {
  const hub::RepoCache cache(folder.path(), RepoKind::dataset, "a/b");
  write_file(cache.blob("old"), "");
  cache.link(first, "sub/x", "old");
  fs::remove(cache.blob("old"));
  CHECK(!cache.find(first, "sub/x").has_value());
  write_file(cache.blob("new"), "");
  cache.link(first, "sub/x", "new");
  CHECK(fs::read_symlink(folder.path() / "datasets--a--b/snapshots" / first / "sub/x") ==
        "../../../blobs/new");
}
