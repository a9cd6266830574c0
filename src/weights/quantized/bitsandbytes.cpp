// The four-bit types of bitsandbytes. The matrix is one flat run of codes, cut into blocks that take no heed
// of its rows. Its shape and settings are JSON, in a tensor of their own.

#include <bit>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "core/escape.hpp"
#include "weights/quantized/folder.hpp"

namespace lockstep::quantized {
namespace {

/// The logarithm of a block's size.
int block_bits(const Field& setting) {
  const auto size = static_cast<std::uint64_t>(setting.integer(32, 4096));
  if (!std::has_single_bit(size)) throw setting.error("must be a power of two");
  return std::countr_zero(size);
}

/// Gives the scale of each group, which must lie within one block.
template <typename ScaleOf>
PerGroup by_block(const CodedMatrix& matrix, int bits, ScaleOf scale_of) {
  return per_group([=, width = matrix.width, size = matrix.group](std::int64_t row, std::int64_t group) {
    return scale_of((row * width + group * size) >> bits);
  });
}

PerGroup take_block_scales(Module& module, const Field& state, const CodedMatrix& matrix, int bits) {
  const std::int64_t blocks = parts_of(matrix.rows * matrix.width, std::int64_t{1} << bits);
  if (!state.find("nested_blocksize")) {
    const Numbers scales(module.take("weight.absmax", {"F32"}, {blocks}));
    return by_block(matrix, bits, [=](std::int64_t block) { return scales[block]; });
  }
  // Double quantization: the scales are bytes, with a table and scales of their own.
  require_one_of(state, "nested_dtype", {R"("float32")"});
  const int outer_bits = block_bits(state["nested_blocksize"]);
  const double offset = state["nested_offset"].number();
  if (std::abs(offset) > FLT_MAX) throw state["nested_offset"].error("is beyond the range of float32");
  const Table table = Numbers(module.take("weight.nested_quant_map", {"F32"}, {256})).table();
  const Numbers inner(module.take("weight.absmax", {"U8"}, {blocks}), table);
  const Numbers outer(
      module.take("weight.nested_absmax", {"F32"}, {parts_of(blocks, std::int64_t{1} << outer_bits)}));
  return by_block(matrix, bits, [=](std::int64_t block) {
    return inner[block] * outer[block >> outer_bits] + static_cast<float>(offset);
  });
}

void read_bitsandbytes_module(Module& module, const std::string& state_part, const std::string& type) {
  const Field state =
      parse_json(module.take(state_part, {"U8"}).bytes, printable(module.name_of(state_part)));
  require_known(state, {"blocksize", "dtype", "nested_blocksize", "nested_dtype", "nested_offset",
                        "quant_type", "shape"});
  if (state["quant_type"].string() != type)
    throw state["quant_type"].error("is not the type in the tensor's name");
  const auto [rows, width] = block_shape(state["shape"]);
  if (width % 2 != 0)
    throw state["shape"].error("has an odd number of columns, which Lockstep does not read");
  const int bits = block_bits(state["blocksize"]);

  // bnb_4bit_quant_storage may give the bytes any type.
  CodedMatrix matrix{.rows = rows,
                     .width = width,
                     .bits = 4,
                     .packing = Packing::high_first,
                     .codes = module.take_matrix("weight", {}),
                     .table = Numbers(module.take("weight.quant_map", {"F32"}, {16})).table(),
                     .group = std::gcd(width, std::int64_t{1} << bits)};
  if (matrix.codes.shape[1] != 1 || std::ssize(matrix.codes.bytes) != rows * width / 2) {
    throw module.error("weight", fmt::format("has the shape {}, and its state needs one column of {} bytes",
                                             matrix.codes.shape, rows * width / 2));
  }
  matrix.scales = take_block_scales(module, state, matrix, bits);
  module.finish("bitsandbytes", std::move(matrix));
}

}  // namespace

void read_bitsandbytes(Folder& folder, const Field& settings) {
  require_known(settings,
                {"_load_in_4bit", "_load_in_8bit", "bnb_4bit_compute_dtype", "bnb_4bit_quant_storage",
                 "bnb_4bit_quant_type", "bnb_4bit_use_double_quant", "llm_int8_enable_fp32_cpu_offload",
                 "llm_int8_has_fp16_weight", "llm_int8_skip_modules", "llm_int8_threshold", "load_in_4bit",
                 "load_in_8bit", "quant_method"});
  if (settings.flag("load_in_8bit", false))
    throw settings["load_in_8bit"].error("asks for LLM.int8, and Lockstep reads only NF4 and FP4");
  require_one_of(settings, "bnb_4bit_quant_type", {R"("nf4")", R"("fp4")"});
  for (const std::string type : {"nf4", "fp4"}) {
    const std::string state_part = "weight.quant_state.bitsandbytes__" + type;
    for (const std::string& name : folder.modules_with(state_part)) {
      Module module(folder, name);
      read_bitsandbytes_module(module, state_part, type);
    }
  }
}

}  // namespace lockstep::quantized
