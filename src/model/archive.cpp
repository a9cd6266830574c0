#include "model/archive.hpp"

#include <caffe2/serialize/inline_container.h>

#include <algorithm>

#include "core/digest.hpp"
#include "core/error.hpp"
#include "model/torch_errors.hpp"

namespace lockstep {
namespace {

Error not_torchscript(const fs::path& path, std::string_view what) {
  return bad_input(
      "{} is {}, not a TorchScript file. Give the model's Hugging Face folder, or export it with "
      "scripts/export_torchscript.py or torch.jit.trace(model, example_ids).save(FILE).",
      path.string(), what);
}

class MappedReader : public caffe2::serialize::ReadAdapterInterface {
 public:
  explicit MappedReader(const MappedFile& file) : file_(file) {}

  size_t size() const override { return file_.bytes().size(); }
  size_t read(std::uint64_t position, void* buffer, size_t count, const char* /*what*/) const override {
    const std::string_view part = file_.bytes().substr(std::min<size_t>(position, size()), count);
    part.copy(static_cast<char*>(buffer), count);
    file_.release(part);
    return part.size();
  }

 private:
  const MappedFile& file_;
};

void require_zip(const MappedFile& file) {
  const fs::path& path = file.path();
  const std::string_view bytes = file.bytes();
  if (bytes.starts_with("PK")) return;
  if (bytes.starts_with("\x80\x02")) throw not_torchscript(path, "a state dict or pickle from torch.save");
  if (bytes.starts_with("GGUF")) throw not_torchscript(path, "a GGUF file");
  if (bytes.size() > 8 && bytes[8] == '{') throw not_torchscript(path, "a safetensors file of weights alone");
  throw not_torchscript(path, bytes.empty() ? "empty" : "of an unknown kind");
}

}  // namespace

std::shared_ptr<caffe2::serialize::ReadAdapterInterface> archive_reader(const MappedFile& file) {
  return std::make_shared<MappedReader>(file);
}

std::string torchscript_digest(const MappedFile& file) {
  require_zip(file);
  const fs::path& path = file.path();
  try {
    caffe2::serialize::PyTorchStreamReader archive(archive_reader(file));
    if (archive.hasRecord("archive_format")) throw not_torchscript(path, "a .pt2 archive from torch.export");
    if (!archive.hasRecord("constants.pkl"))
      throw not_torchscript(path, "a state dict or pickle from torch.save");

    std::vector<std::string> names = archive.getAllRecords();
    std::ranges::sort(names);
    Hasher hasher;
    hasher.add("torchscript\n");
    for (const std::string& name : names) {
      const bool defines_model = name.starts_with("data") || name.starts_with("constants") ||
                                 (name.starts_with("code/") && name.ends_with(".py"));
      if (!defines_model) continue;
      const auto [data, size] = archive.getRecord(name);
      hasher.add(fmt::format("{} {}\n", name, sha256({static_cast<const char*>(data.get()), size})));
    }
    return hasher.hex();
  } catch (const c10::Error& error) {
    throw bad_input("{} is damaged, or is not a TorchScript file: {}", path.string(), torch_message(error));
  }
}

bool has_extra(const MappedFile& file, const std::string& name) {
  return caffe2::serialize::PyTorchStreamReader(archive_reader(file)).hasRecord("extra/" + name);
}

Field extra_json(const MappedFile& file, const std::string& name) {
  const fs::path& path = file.path();
  try {
    const auto [data, size] =
        caffe2::serialize::PyTorchStreamReader(archive_reader(file)).getRecord("extra/" + name);
    return parse_json({static_cast<const char*>(data.get()), size},
                      fmt::format("{} in {}", name, path.string()));
  } catch (const c10::Error& error) {
    throw bad_input("Cannot read {} in {}: {}", name, path.string(), torch_message(error));
  }
}

}  // namespace lockstep
