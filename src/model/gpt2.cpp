#include <cmath>

#include "model/blueprint.hpp"
#include "model/settings.hpp"

namespace lockstep {

Blueprint gpt2_blueprint(const Field& config, Checkpoint& checkpoint) {
  if (config.flag("add_cross_attention", false))
    throw config["add_cross_attention"].error("is not implemented");
  // transformers reads each of these under two names.
  const auto size = [&](std::string_view general, std::string_view own, std::int64_t fallback) {
    return config_size(config, general, config_size(config, own, fallback));
  };
  const std::int64_t width = size("hidden_size", "n_embd", 768);
  const std::int64_t heads = size("num_attention_heads", "n_head", 12);
  const std::int64_t layers = size("num_hidden_layers", "n_layer", 12);
  const std::int64_t positions = size("max_position_embeddings", "n_positions", 1024);
  const std::int64_t inner = config_size(config, "n_inner", 4 * width);
  const std::int64_t vocab = config_size(config, "vocab_size", 50257);
  if (width % heads != 0)
    throw config.error(fmt::format("has {} heads, which do not divide n_embd, {}", heads, width));
  const std::int64_t head_width = width / heads;

  Blueprint model{.architecture = "gpt2",
                  .parts = {"activation"},
                  .vocab_size = vocab,
                  .max_positions = positions,
                  .inputs_first = true};
  // reorder_and_upcast_attn asks for attention's sums in float32, where they are in any case.
  model.settings = {
      {"activation", config_activation(config, "activation_function", "gelu_tanh")},
      {"attention_scale", config.flag("scale_attn_weights", true) ? 1 / std::sqrt(head_width) : 1.0},
      {"epsilon", config_epsilon(config, "layer_norm_epsilon", 1e-5)},
      {"n_embd", width},
      {"n_head", heads},
      {"n_layer", layers},
      {"scale_by_layer", config.flag("scale_attn_by_inverse_layer_idx", false)},
  };

  checkpoint.strip_prefix("transformer.");
  const Weight embedding = checkpoint.take("wte.weight", {vocab, width});
  model.weights = {
      {"token_embedding", embedding},
      {"position_embedding", checkpoint.take("wpe.weight", {positions, width})},
      {"final_weight", checkpoint.take("ln_f.weight", {width})},
      {"final_bias", checkpoint.take("ln_f.bias", {width})},
      {"head", checkpoint.take_head("lm_head.weight", embedding, config.flag("tie_word_embeddings", true))},
  };
  const auto add_layer = [&](const std::string& ours, const std::string& theirs,
                             const Checkpoint::Shape& shape) {
    model.layer_weights[ours + "_weight"] =
        checkpoint.take_layers(layers, "h.{}." + theirs + ".weight", shape);
    model.layer_weights[ours + "_bias"] =
        checkpoint.take_layers(layers, "h.{}." + theirs + ".bias", {shape.back()});
  };
  add_layer("norm1", "ln_1", {width});
  add_layer("qkv", "attn.c_attn", {width, 3 * width});
  add_layer("out", "attn.c_proj", {width, width});
  add_layer("norm2", "ln_2", {width});
  add_layer("up", "mlp.c_fc", {width, inner});
  add_layer("down", "mlp.c_proj", {inner, width});
  // Older files store the causal mask.
  checkpoint.expect_no_more({".attn.bias", ".attn.masked_bias"});
  return model;
}

}  // namespace lockstep
