// GPTQ and AWQ. Both hold the transposed matrix as `qweight`, and `scales` and `qzeros` with a row for each
// group. They differ in how they pack.

#include <cstring>

#include "weights/quantized/folder.hpp"

namespace lockstep::quantized {
namespace {

/// How the weights were chosen, which layers were, and which kernel is to run them. The tensors show all of
/// it that bears on the values.
const Names kGptqSettings = {"act_group_aware",
                             "backend",
                             "batch_size",
                             "bits",
                             "block_name_to_quantize",
                             "cache_block_outputs",
                             "checkpoint_format",
                             "damp_auto_increment",
                             "damp_percent",
                             "dataset",
                             "desc_act",
                             "disable_exllama",
                             "do_fuse",
                             "dynamic",
                             "exllama_config",
                             "format",
                             "fuse_max_seq_len",
                             "group_size",
                             "hyb_act",
                             "is_marlin_format",
                             "lm_head",
                             "max_input_length",
                             "meta",
                             "method",
                             "model_file_base_name",
                             "model_name_or_path",
                             "model_seqlen",
                             "module_name_preceding_first_block",
                             "modules_in_block_to_quantize",
                             "modules_to_fuse",
                             "modules_to_not_convert",
                             "pack_dtype",
                             "pack_impl",
                             "pad_token_id",
                             "quant_method",
                             "static_groups",
                             "sym",
                             "tokenizer",
                             "true_sequential",
                             "use_cuda_fp16",
                             "use_exllama",
                             "version",
                             "zero_point"};

std::int64_t group_size(const Field& settings, std::int64_t width) {
  const Field setting = settings["group_size"];
  return setting.integer() == -1 ? width : setting.integer(1, kLongestSide);
}

/// Takes `scales` and `qzeros`, and returns the second.
StoredTensor take_groups(Module& module, CodedMatrix& matrix) {
  const std::int64_t rows = matrix.rows;
  if (rows * matrix.bits % 32 != 0)
    throw module.error("qweight", fmt::format("has {} outputs, whose zero points fill no whole words", rows));
  const std::int64_t words = rows * matrix.bits / 32;
  const Numbers scales(module.take("scales", kFloatTypes, {matrix.groups(), rows}));
  StoredTensor zeros = module.take("qzeros", {"I32"}, {matrix.groups(), words});
  matrix.scales = per_group([=](std::int64_t row, std::int64_t group) { return scales[group * rows + row]; });
  matrix.zeros = per_group(
      [=, bits = matrix.bits, is_awq = matrix.packing == Packing::awq](std::int64_t row, std::int64_t group) {
        return packed_field(zeros.bytes.data() + 4 * group * words, 1,
                            is_awq ? row / 8 * 8 + awq_place(row) : row, bits);
      });
  return zeros;
}

/// The first format stores each zero point less 1, so it has no room for a 0. AutoGPTQ then overwrites the
/// neighbours in that word, GPTQModel has borrowed from them, and kernels read the field as 0 or as 2^bits.
/// And where `sym` is set, some kernels never read the zero points, so those must be what they assume.
void check_zero_points(const Module& module, const StoredTensor& zeros, int bits, bool less_one,
                       bool symmetric) {
  const std::vector<std::uint8_t> stored = stream_codes(zeros.bytes, bits);
  const auto holds = [&](int field) { return std::memchr(stored.data(), field, stored.size()) != nullptr; };
  if (less_one && holds((1 << bits) - 1)) {
    throw module.error("qzeros",
                       "holds a zero point that GPTQ's first format cannot store, and that engines read in "
                       "different ways. Quantize to the format gptq_v2, or symmetrically");
  }
  const int middle = (1 << (bits - 1)) - (less_one ? 1 : 0);
  if (symmetric && stored != std::vector<std::uint8_t>(stored.size(), middle))
    throw module.error("qzeros",
                       "is not in the middle of the range, as sym says. Is checkpoint_format right?");
}

/// `dynamic` overrides the settings by layer, and the first of its patterns to match wins. A JSON object has
/// no order to rely on, but with `g_idx` the shapes leave only one reading.
void read_gptq_module(Module& module, const Field& settings, bool less_one) {
  const auto dynamic = settings.find("dynamic");
  const bool varies = dynamic && !dynamic->members().empty();
  CodedMatrix matrix{.packing = Packing::gptq, .codes = module.take_matrix("qweight", {"I32"})};
  matrix.rows = matrix.codes.shape[1];
  const std::int64_t stream_bits = 32 * matrix.codes.shape[0];
  const std::int64_t bits = varies ? stream_bits / module.length_of("g_idx") : settings["bits"].integer(2, 8);
  if ((bits != 2 && bits != 3 && bits != 4 && bits != 8) || stream_bits % bits != 0) {
    throw module.error(
        "qweight", fmt::format("has the shape {} for codes of {} bits. GPTQ has whole codes of 2, 3, 4 or 8",
                               matrix.codes.shape, bits));
  }
  matrix.bits = static_cast<int>(bits);
  matrix.width = stream_bits / bits;
  matrix.group =
      varies ? parts_of(matrix.width, module.length_of("scales")) : group_size(settings, matrix.width);
  matrix.zero = less_one ? 1 : 0;
  const StoredTensor zeros = take_groups(module, matrix);
  check_zero_points(module, zeros, matrix.bits, less_one, !varies && settings.flag("sym", false));
  if (module.has("g_idx") || settings.flag("desc_act", false)) module.take_group_index("g_idx", matrix);
  module.finish(less_one ? "gptq" : "gptq_v2", std::move(matrix));
}

}  // namespace

void read_gptq(Folder& folder, const Field& settings) {
  require_known(settings, kGptqSettings);
  require_one_of(settings, "is_marlin_format", {"false"});
  require_one_of(settings, "method", {R"("gptq")"});
  require_one_of(settings, "version", {R"("gptq")"});
  std::optional<bool> less_one;
  for (const char* key : {"checkpoint_format", "format"}) {
    const auto format = settings.find(key);
    if (!format) continue;
    const bool is_first = choice<bool>(*format, {{"gptq", true}, {"gptq_v2", false}});
    if (less_one.value_or(is_first) != is_first) throw format->error("contradicts checkpoint_format");
    less_one = is_first;
  }
  for (const std::string& name : folder.modules_with("qweight")) {
    Module module(folder, name);
    read_gptq_module(module, settings, less_one.value_or(true));
  }
}

void read_awq(Folder& folder, const Field& settings) {
  require_known(settings, kGptqSettings);
  settings["bits"].integer(4, 4);
  for (const char* key : {"version", "format", "checkpoint_format"})
    require_one_of(settings, key, {R"("gemm")", R"("GEMM")"});
  require_one_of(settings, "zero_point", {"true"});
  require_one_of(settings, "desc_act", {"false"});
  if (const auto backend = settings.find("backend"); backend && backend->string() == "llm-awq")
    throw backend->error("is llm-awq, whose packing Lockstep does not read");
  for (const std::string& name : folder.modules_with("qweight")) {
    Module module(folder, name);
    CodedMatrix matrix{.bits = 4, .packing = Packing::awq, .codes = module.take_matrix("qweight", {"I32"})};
    matrix.rows = 8 * matrix.codes.shape[1];
    matrix.width = matrix.codes.shape[0];
    matrix.group = group_size(settings, matrix.width);
    take_groups(module, matrix);
    module.finish("awq", std::move(matrix));
  }
}

}  // namespace lockstep::quantized
