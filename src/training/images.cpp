#include "training/images.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/limits.hpp"
#include "core/text.hpp"
#include "data/gzip.hpp"

namespace lockstep::training {
namespace {

constexpr std::size_t kLargestFile = 2048 * kMiB;

/// Mirrors of MNIST also have a dot for the dash before "idx".
std::optional<fs::path> find_file(const fs::path& folder, const std::string& name) {
  const std::string dotted = replace_all(name, "-idx", ".idx");
  for (const std::string& each : {name, name + ".gz", dotted, dotted + ".gz"}) {
    if (is_file(folder / each)) return folder / each;
  }
  return std::nullopt;
}

struct File {
  File(const fs::path& folder, const std::string& wanted)
      : name(find_file(folder, wanted).value_or(folder / wanted).string()),
        bytes(read_file(name, kLargestFile)) {
    refuse_lfs_pointer(bytes, name);
    if (!is_gzip(bytes)) return;
    const ByteSource unpacked = gunzip(std::exchange(bytes, {}), source_of(""), name);
    while (unpacked(bytes)) require_size(bytes.size(), kLargestFile, name);
  }

  std::string name;
  std::string bytes;
};

void check_labels(std::string_view labels, const File& file) {
  const auto* wrong = std::ranges::find_if(labels, [](unsigned char label) { return label >= kClasses; });
  if (wrong != labels.end()) {
    throw bad_input("{} gives image {} the label {}, and the classes are 0 to {}. Is it damaged?", file.name,
                    wrong - labels.begin(), int{static_cast<unsigned char>(*wrong)}, kClasses - 1);
  }
}

/// A download that was given its full size first, and then broke off, ends in zeros.
void check_ending(const File& file, std::size_t image_bytes) {
  if (file.bytes.find_first_not_of('\0', file.bytes.size() - image_bytes) == std::string::npos)
    throw bad_input("{} ends in an image of nothing but zeros. Was it written in full?", file.name);
}

/// Adds the file's images, and says how many it had. A record is a label, and then the red, green and blue
/// planes.
std::int64_t add_batch(const File& file, Images& images) {
  constexpr std::size_t kRecord = 1 + 3 * 32 * 32;
  if (file.bytes.empty() || file.bytes.size() % kRecord != 0) {
    throw bad_input("{} has {}, which are not whole images of {} each. Is it cut short?", file.name,
                    counted(std::ssize(file.bytes), "byte"), with_commas(kRecord));
  }
  std::string labels;
  for (std::size_t at = 0; at < file.bytes.size(); at += kRecord) {
    labels += file.bytes[at];
    images.pixels.append(file.bytes, at + 1, kRecord - 1);
  }
  check_labels(labels, file);
  check_ending(file, kRecord);
  images.labels += labels;
  return std::ssize(labels);
}

/// A batch has no header, so one that was cut between two images shows only beside the others.
DataSet read_cifar(const fs::path& folder) {
  constexpr std::int64_t kFullBatch = 10000;
  DataSet data = {{3, 32, 32}, {3, 32, 32}};
  std::map<std::int64_t, std::string> files_by_count;
  for (int number = 1; number <= 6; ++number) {
    const bool is_test = number == 6;
    const File file(folder, is_test ? "test_batch.bin" : fmt::format("data_batch_{}.bin", number));
    files_by_count.emplace(add_batch(file, is_test ? data.test : data.train), file.name);
  }
  const auto& [fewest, name] = *files_by_count.begin();
  if (fewest < kFullBatch && files_by_count.rbegin()->first == kFullBatch) {
    throw bad_input("{} has {}, where CIFAR-10's batches have {}. Is it cut short?", name,
                    counted(fewest, "image"), with_commas(kFullBatch));
  }
  return data;
}

/// Takes the header off an IDX file of bytes: two zeros, the type, the rank, and each size in big-endian
/// order.
std::vector<std::int64_t> take_shape(File& file, char rank) {
  const std::size_t header = 4 + 4 * rank;
  if (file.bytes.size() < header || !file.bytes.starts_with(std::string{0, 0, 8, rank}))
    throw bad_input("{} does not start as an IDX file of {} does.", file.name,
                    rank == 1 ? "labels" : "images");
  std::vector<std::int64_t> shape(rank);
  for (std::size_t at = 4; at < header; ++at)
    shape[at / 4 - 1] = shape[at / 4 - 1] << 8 | static_cast<unsigned char>(file.bytes[at]);
  file.bytes.erase(0, header);
  double values = 1;
  for (const std::int64_t size : shape) values *= static_cast<double>(size);
  if (values == 0 || values != static_cast<double>(file.bytes.size())) {
    throw bad_input("{} gives its shape as {}, and holds {}. Is it damaged?", file.name,
                    fmt::join(shape, " by "), counted(std::ssize(file.bytes), "value"));
  }
  return shape;
}

/// `like` is the set whose size the images must have.
Images read_idx(const fs::path& folder, const std::string& part, const Images* like = nullptr) {
  File pixels(folder, part + "-images-idx3-ubyte");
  File labels(folder, part + "-labels-idx1-ubyte");
  const std::vector<std::int64_t> shape = take_shape(pixels, 3);
  if (take_shape(labels, 1).front() != shape[0]) {
    throw bad_input("{} has {}, and {} has {}.", labels.name, counted(std::ssize(labels.bytes), "label"),
                    pixels.name, counted(shape[0], "image"));
  }
  if (like != nullptr && (like->height != shape[1] || like->width != shape[2])) {
    throw bad_input("{} has images of {} by {}, and the training set's are {} by {}.", pixels.name, shape[1],
                    shape[2], like->height, like->width);
  }
  check_labels(labels.bytes, labels);
  check_ending(pixels, shape[1] * shape[2]);
  return {1, shape[1], shape[2], std::move(pixels.bytes), std::move(labels.bytes)};
}

}  // namespace

void Images::keep_first(std::int64_t images) {
  labels.resize(images);
  pixels.resize(images * channels * height * width);
}

DataSet read_images(const fs::path& folder) {
  if (!is_folder(folder)) throw bad_input("--data: {} is not a folder.", folder.string());
  if (is_folder(folder / "FashionMNIST") && is_folder(folder / "MNIST"))
    throw bad_input("--data: {} has both FashionMNIST and MNIST. Name one of them.", folder.string());
  // CIFAR-10's archive and torchvision each make a folder of their own.
  for (const fs::path& place : {folder, folder / "cifar-10-batches-bin", folder / "raw",
                                folder / "FashionMNIST/raw", folder / "MNIST/raw"}) {
    if (find_file(place, "data_batch_1.bin") || find_file(place, "test_batch.bin")) return read_cifar(place);
    if (find_file(place, "train-images-idx3-ubyte") || find_file(place, "t10k-images-idx3-ubyte")) {
      const Images train = read_idx(place, "train");
      return {train, read_idx(place, "t10k", &train)};
    }
  }
  throw bad_input(
      "{} has neither the data_batch_1.bin of CIFAR-10's binary version nor the train-images-idx3-ubyte of "
      "MNIST's layout. CIFAR-10's Python version is not read.",
      folder.string());
}

}  // namespace lockstep::training
