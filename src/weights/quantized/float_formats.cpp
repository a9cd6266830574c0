// Fine-grained FP8, as DeepSeek-V3 and transformers write it, and NVFP4, as NVIDIA's ModelOpt does.

#include "weights/quantized/folder.hpp"

namespace lockstep::quantized {
namespace {

constexpr std::int64_t kNvfp4Group = 16;

void read_modelopt_cache(Folder& folder, const Field& settings) {
  // hf_quant_config.json has the first key, and config.json either.
  for (const char* key : {"kv_cache_quant_algo", "kv_cache_scheme"}) {
    if (!settings.find(key)) continue;
    folder.read_activations([&](QuantizedActivations& activations) {
      require_one_of(settings, key, {R"("FP8")", R"({"dynamic":false,"num_bits":8,"type":"float"})"});
      if (activations.keys.empty()) folder.take_cache_scales(Quantizer::Grid::e4m3, activations);
    });
  }
}

}  // namespace

CodedMatrix take_e2m1(Module& module, std::string_view part, std::int64_t group) {
  CodedMatrix matrix{
      .bits = 4, .codes = module.take_matrix(part, {"U8"}), .table = e2m1_values(), .group = group};
  matrix.rows = matrix.codes.shape[0];
  matrix.width = 2 * matrix.codes.shape[1];
  if (matrix.width % group != 0)
    throw module.error(part,
                       fmt::format("has {} columns, which make no whole groups of {}", matrix.width, group));
  return matrix;
}

void read_fine_grained_fp8(Folder& folder, const Field& settings) {
  require_known(settings, {"activation_scheme", "dequantize", "expert_dtype", "fmt", "ignored_layers",
                           "modules_to_convert", "modules_to_not_convert", "quant_method", "scale_fmt",
                           "weight_block_size"});
  require_one_of(settings, "fmt", {R"("e4m3")"});
  require_one_of(settings, "expert_dtype", {R"("fp8")"});
  require_one_of(settings, "scale_fmt", {R"("float")", R"("ue8m0")"});
  const std::pair block = block_shape(settings["weight_block_size"]);
  for (const std::string& name : folder.modules_with("weight_scale_inv")) {
    Module module(folder, name);
    CodedMatrix matrix{.bits = 8,
                       .codes = module.take_matrix("weight", {"F8_E4M3"}),
                       .table = e4m3_values(),
                       .group = block.second};
    matrix.rows = matrix.codes.shape[0];
    matrix.width = matrix.codes.shape[1];
    matrix.scales = by_row(Numbers(module.take("weight_scale_inv", {"F32", "F16", "BF16", "F8_E8M0"},
                                               {parts_of(matrix.rows, block.first), matrix.groups()})),
                           block.first);
    folder.read_activations([&](QuantizedActivations& activations) {
      const auto scheme = settings.find("activation_scheme");
      Quantizer& quantizer = activations.inputs[module.name_of("weight")];
      if (scheme && choice<bool>(*scheme, {{"dynamic", false}, {"static", true}})) {
        quantizer = {.grid = Quantizer::Grid::e4m3,
                     .scale = folder.take_scale(module.name_of("activation_scale"))};
        return;
      }
      // Under ue8m0 an engine makes these scales powers of two on some GPUs, and not on others.
      require_one_of(settings, "scale_fmt", {R"("float")"});
      require_whole_groups(folder, module.name_of("weight"), matrix.width, matrix.group);
      quantizer = {Quantizer::Grid::e4m3, Quantizer::Scaling::largest, matrix.group};
    });
    module.finish(fmt::format("fp8 rows:{}", block.first), std::move(matrix));
  }
}

void read_modelopt(Folder& folder, const Field& settings) {
  // config_groups says again what quant_algo does, and the tensors show which modules were left out.
  require_known(settings, {"config_groups", "exclude_modules", "group_size", "ignore", "kv_cache_quant_algo",
                           "kv_cache_scheme", "producer", "quant_algo", "quant_method"});
  const bool rounds_inputs = choice<bool>(settings["quant_algo"], {{"NVFP4", true}, {"W4A16_NVFP4", false}});
  require_one_of(settings, "group_size", {"16"});
  for (const std::string& name : folder.modules_with("weight_scale")) {
    Module module(folder, name);
    CodedMatrix matrix = take_e2m1(module, "weight", kNvfp4Group);
    const StoredTensor scales = module.take("weight_scale", {"F8_E4M3"}, {matrix.rows, matrix.groups()});
    const float whole = Numbers(module.take_single("weight_scale_2", {"F32"}))[0];
    Table table = e4m3_values();
    for (float& scale : table) scale *= whole;
    matrix.scales = by_row(Numbers(scales, table));
    module.finish("modelopt nvfp4", std::move(matrix));
    if (!rounds_inputs) continue;
    folder.read_activations([&](QuantizedActivations& activations) {
      activations.inputs[module.name_of("weight")] = {Quantizer::Grid::e2m1, Quantizer::Scaling::e4m3_times,
                                                      kNvfp4Group,
                                                      folder.take_scale(module.name_of("input_scale"))};
    });
  }
  read_modelopt_cache(folder, settings);
}

}  // namespace lockstep::quantized
