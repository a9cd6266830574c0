#pragma once

#include <memory>
#include <string>

#include "core/files.hpp"
#include "core/json.hpp"

namespace caffe2::serialize {
class ReadAdapterInterface;
}

/// A TorchScript file is read through one mapping, so that what is loaded is what was hashed.
namespace lockstep {

/// For LibTorch's readers. `file` must outlive them.
std::shared_ptr<caffe2::serialize::ReadAdapterInterface> archive_reader(const MappedFile& file);

/// SHA-256 over a TorchScript file's code, attributes and tensors, leaving out what depends on where and
/// under which name it was saved. Any other kind of file is refused, with what it is and how to export it.
std::string torchscript_digest(const MappedFile& file);

/// The files that torch.jit.save() was given as `_extra_files`. They do not enter the digest.
bool has_extra(const MappedFile& file, const std::string& name);
Field extra_json(const MappedFile& file, const std::string& name);

}  // namespace lockstep
