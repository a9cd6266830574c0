// torch.save writes a zip: data.pkl describes the tensors, and data/KEY holds each storage, not compressed.
// The unpickler is handed pointers into the mapped file, so its tensors say where their values lie, and none
// is read.

#include "model/state_dict.hpp"

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/unpickler.h>

#include "core/error.hpp"
#include "core/escape.hpp"
#include "core/limits.hpp"
#include "model/archive.hpp"
#include "model/torch_errors.hpp"
#include "weights/pickle.hpp"
#include "weights/strided.hpp"

namespace lockstep {
namespace {

class StateDictFile {
 public:
  explicit StateDictFile(std::shared_ptr<const MappedFile> file)
      : file_(std::move(file)), name_(file_->path().string()), zip_(archive_reader(*file_)) {}

  StoredTensors read() {
    if (zip_.hasRecord("constants.pkl"))
      throw bad_input("{} is a TorchScript program, not a state dict.", name_);
    if (zip_.hasRecord("byteorder") && record("byteorder") != "little")
      throw bad_input("{} is not little-endian. Save the model as safetensors.", name_);
    const c10::IValue dict = unpickle();
    // Enough for every tensor to be transposed, and a tied one twice.
    std::int64_t copy_allowance = 2 * std::ssize(file_->bytes());
    StoredTensors tensors;
    for (const auto& entry : dict.toGenericDict()) {
      const std::string& key = entry.key().toStringRef();
      const std::string what = fmt::format("{}: {}", name_, printable(key));
      if (!entry.value().isTensor())
        throw bad_input("{} is not a tensor. Save the model's state_dict() alone.", what);
      tensors[key] = row_major(view_of(entry.value().toTensor(), what), copy_allowance, what);
    }
    return tensors;
  }

 private:
  /// Its bytes in the file.
  std::string_view record(const std::string& name) {
    const std::string_view bytes = file_->bytes();
    const size_t header = zip_.getRecordHeaderOffset(name);
    const size_t start = zip_.getRecordOffset(name);
    const size_t size = zip_.getRecordSize(name);
    const bool has_header =
        header < start && start <= bytes.size() && bytes.substr(header).starts_with("PK\3\4");
    constexpr size_t method = 8;  // Its place in a local header, by section 4.3.7 of PKWARE's APPNOTE.
    if (has_header && bytes.substr(header + method, 2) != std::string(2, '\0'))
      throw bad_input("{} was compressed after torch.save wrote it. Load it and save it again.", name_);
    if (!has_header || size > bytes.size() - start)
      throw bad_input("{} is damaged: its record {} is not where it is said to be.", name_, printable(name));
    return bytes.substr(start, size);
  }

  c10::IValue unpickle() {
    const std::string_view stored = record("data.pkl");
    require_size(stored.size(), kLargestList, fmt::format("The pickle in {}", name_));
    const std::string pickle = screen_pickle(stored, name_);
    std::string_view rest = pickle;
    const auto read_pickle = [&](char* buffer, size_t size) {
      const size_t count = rest.copy(buffer, size);
      rest.remove_prefix(count);
      return count;
    };
    // A storage that is absent is left for view_of(), which knows the name of its tensor.
    const auto find_storage = [&](const std::string& key) {
      const std::string_view bytes = zip_.hasRecord("data/" + key) ? record("data/" + key) : "";
      storages_[bytes.data()] = bytes;
      return at::DataPtr(const_cast<char*>(bytes.data()), at::kCPU);
    };
    return torch::jit::Unpickler(read_pickle, nullptr, nullptr, find_storage, at::Device(at::kCPU))
        .parse_ivalue();
  }

  StridedTensor view_of(const at::Tensor& tensor, const std::string& what) const {
    static const std::map<at::ScalarType, std::string> dtypes = {
        {at::kFloat, "F32"}, {at::kHalf, "F16"}, {at::kBFloat16, "BF16"}, {at::kDouble, "F64"},
        {at::kLong, "I64"},  {at::kInt, "I32"},  {at::kShort, "I16"},     {at::kChar, "I8"},
        {at::kByte, "U8"},   {at::kBool, "BOOL"}};
    const std::string_view bytes = storages_.at(tensor.storage().data());
    if (bytes.size() != tensor.storage().nbytes()) {
      throw bad_input("{} needs a storage of {} bytes, and the file has {} for it.", what,
                      tensor.storage().nbytes(), bytes.size());
    }
    return {{dtypes.at(tensor.scalar_type()), tensor.sizes().vec(), bytes, file_},
            tensor.element_size(),
            tensor.storage_offset(),
            tensor.strides().vec()};
  }

  std::shared_ptr<const MappedFile> file_;
  std::string name_;
  caffe2::serialize::PyTorchStreamReader zip_;
  std::map<const void*, std::string_view> storages_;  ///< By their start.
};

}  // namespace

StoredTensors read_state_dict(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  refuse_lfs_pointer(file->bytes(), path.string());
  if (file->bytes().starts_with("\x80")) {
    throw bad_input(
        "{} is a bare pickle, as torch.save wrote before PyTorch 1.6. Load the model and save it again.",
        path.string());
  }
  try {
    return StateDictFile(file).read();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw bad_input("{} is damaged, or is not from torch.save: {}", path.string(),
                    printable(torch_message(error)));
  }
}

}  // namespace lockstep
