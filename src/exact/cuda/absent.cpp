// Linked in place of the CUDA kernels where there is no CUDA compiler.

#include "exact/backend.hpp"
#include "lockstep/error.hpp"

namespace lockstep::exact {
namespace {

constexpr const char* kAbsent =
    "This build has no exact CUDA kernels: to get them, put the nvcc of CUDA 12 or later on the PATH, delete "
    "build/ and build again.";

}  // namespace

std::optional<std::string> cuda_obstacle(int /*device*/) { return kAbsent; }

std::vector<std::string> cuda_paths(int /*device*/) { throw Error(Status::run_failed, kAbsent); }

std::unique_ptr<Backend> cuda_backend(const std::string& /*path*/, int /*device*/) {
  throw Error(Status::run_failed, kAbsent);
}

}  // namespace lockstep::exact
