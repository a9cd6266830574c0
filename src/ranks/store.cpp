#include "ranks/store.hpp"

#include <c10/util/Logging.h>

#include <future>
#include <thread>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "core/error.hpp"
#include "core/escape.hpp"

namespace lockstep {
namespace {

/// The store refuses a value above 8 MiB.
constexpr size_t kPieceSize = 4 << 20;

/// A machine that vanishes leaves a socket waiting for many minutes, so `call` runs on a thread that can be
/// left behind. It must own all that it uses.
template <typename Call>
auto within(std::chrono::seconds timeout, const std::string& failure, Call call) {
  std::packaged_task<decltype(call())()> task(std::move(call));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  if (result.wait_for(timeout) != std::future_status::ready)
    throw run_failed("{} (no answer in {} s).", failure, timeout.count());
  try {
    return result.get();
  } catch (const std::exception& error) {
    const std::string_view reason = error.what();
    throw run_failed("{} ({}).", failure, reason.substr(0, reason.find('\n')));
  }
}

std::string piece_key(const std::string& key, size_t piece) { return fmt::format("{}#{}", key, piece); }

std::vector<std::uint8_t> to_bytes(std::string_view text) { return {text.begin(), text.end()}; }

}  // namespace

Store::Store(const Launch& launch, std::chrono::seconds join_timeout, std::chrono::seconds timeout)
    : timeout_(timeout) {
  const std::string place = fmt::format("{}:{}", printable(launch.host), launch.port);
  lost_ = fmt::format("Rank {} lost rank 0's machine at {}", launch.rank, place);
  // c10d would print a stack trace for each try to connect.
  FLAGS_caffe2_log_level = c10::GLOG_FATAL;
  const c10d::TCPStoreOptions options{
      .port = launch.port, .isServer = launch.hosts_store, .waitWorkers = false, .timeout = join_timeout};
  store_ = within(join_timeout,
                  fmt::format("Rank {} cannot {} {}, which MASTER_ADDR and MASTER_PORT name", launch.rank,
                              launch.hosts_store ? "listen on" : "reach", place),
                  [host = launch.host, options] { return std::make_shared<c10d::TCPStore>(host, options); });
}

Store Store::part(const std::string& name) const {
  Store inner = *this;
  inner.prefix_ += name + '/';
  return inner;
}

void Store::set(const std::string& key, std::string_view value) const {
  // The first piece goes last, so that whoever sees it finds them all. A piece that is not full is the end.
  for (size_t piece = value.size() / kPieceSize + 1; piece-- > 0;) {
    within(timeout_, lost_,
           [store = store_, name = piece_key(prefix_ + key, piece),
            bytes = to_bytes(value.substr(piece * kPieceSize, kPieceSize))] { store->set(name, bytes); });
  }
}

std::optional<std::string> Store::find(const std::string& key) const { return fetch(key, false); }

std::optional<std::string> Store::take(const std::string& key) const { return fetch(key, true); }

std::optional<std::string> Store::fetch(const std::string& key, bool remove) const {
  return within(timeout_, lost_,
                [store = store_, name = prefix_ + key, remove]() -> std::optional<std::string> {
                  if (!store->check({piece_key(name, 0)})) return std::nullopt;
                  std::string value;
                  for (size_t piece = 0; value.size() == piece * kPieceSize; ++piece) {
                    const std::vector<std::uint8_t> bytes = store->get(piece_key(name, piece));
                    value.append(bytes.begin(), bytes.end());
                    if (remove) store->deleteKey(piece_key(name, piece));
                  }
                  return value;
                });
}

std::int64_t Store::add(const std::string& key, std::int64_t amount) const {
  return within(timeout_, lost_,
                [store = store_, name = prefix_ + key, amount] { return store->add(name, amount); });
}

}  // namespace lockstep
