// From GGUF's keys and tensor names to transformers'. Each family's function undoes llama.cpp's converter.
//
// Nothing is passed over in silence: a key under the architecture's name, or a tensor, that no line here has
// asked for is refused at the end.

#include "weights/gguf/model.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/escape.hpp"
#include "weights/gguf/layouts.hpp"

namespace lockstep::gguf {
namespace {

using Shape = Weight::Shape;
using Layout = std::function<Weight(const BlockTensor&)>;

/// The keys under an architecture's name.
class Settings {
 public:
  Settings(Field metadata, const std::string& architecture)
      : metadata_(std::move(metadata)), prefix_(architecture + '.') {}

  Field operator[](const std::string& key) { return metadata_[*asked_.insert(prefix_ + key).first]; }
  std::optional<Field> find(const std::string& key) {
    return metadata_.find(*asked_.insert(prefix_ + key).first);
  }

  std::int64_t size(const std::string& key, std::optional<std::int64_t> fallback = {}) {
    return fallback && !find(key) ? *fallback : (*this)[key].integer(1, std::int64_t{1} << 28);
  }

  double positive(const std::string& key, std::optional<double> fallback = {}) {
    if (fallback && !find(key)) return *fallback;
    const double number = (*this)[key].number();
    if (!std::isfinite(number) || number <= 0) throw(*this)[key].error("must be a finite number above 0");
    return number;
  }

  /// The key may be absent, or have the one value that is implemented.
  void expect(const std::string& key, const nlohmann::json& value) {
    const auto field = find(key);
    if (field && field->raw() != value)
      throw field->error(fmt::format("is {}, and only {} is implemented", field->excerpt(), value.dump()));
  }

  void expect_no_more() const {
    for (const auto& [key, field] : metadata_.members()) {
      if (key.starts_with(prefix_) && !asked_.contains(key))
        throw field.error(fmt::format("is {}, which is not implemented", field.excerpt()));
    }
  }

 private:
  Field metadata_;
  std::string prefix_;
  std::set<std::string> asked_;
};

/// Moves tensors from their names in the file to transformers', and checks their shapes as the file has them.
class Renamer {
 public:
  Renamer(const Container& container, std::int64_t layers)
      : left_(container.tensors), source_(container.files.front()->path().string()), layers_(layers) {}

  bool has(const std::string& name) const { return left_.contains(name); }

  const BlockTensor& peek(const std::string& name) const {
    if (!has(name)) throw bad_input("{} lacks the tensor {}, which its metadata needs.", source_, name);
    return left_.at(name);
  }

  BlockTensor take(const std::string& name, const Shape& shape) {
    if (peek(name).stored.shape != shape) {
      throw bad_input("{}: the tensor {} has the shape {}, and the metadata needs {}.", source_, name,
                      peek(name).stored.shape, shape);
    }
    return left_.extract(name).mapped();
  }

  /// A module's weight, and its bias if it is `biased`.
  void add(const std::string& from, const std::string& to, const Shape& shape, bool biased = false,
           const Layout& layout = as_stored) {
    weights_.emplace(to + ".weight", layout(take(from + ".weight", shape)));
    if (biased) weights_.emplace(to + ".bias", layout(take(from + ".bias", {shape.front()})));
  }

  /// The same in each layer. `to` has "{}" in place of the layer's number.
  void add_layers(std::string_view from, std::string_view to, const Shape& shape, bool biased = false,
                  const Layout& layout = as_stored) {
    for (std::int64_t i = 0; i < layers_; ++i)
      add(fmt::format("blk.{}.{}", i, from), fmt::format(fmt::runtime(to), i), shape, biased, layout);
  }

  Weights finish() && {
    if (!left_.empty()) {
      throw bad_input("{} holds the tensor {}, which is not implemented for its architecture and metadata.",
                      source_, printable(left_.begin()->first));
    }
    return std::move(weights_);
  }

 private:
  std::map<std::string, BlockTensor> left_;
  std::string source_;
  std::int64_t layers_;
  Weights weights_;
};

/// A translation under way, with the sizes that every family has.
struct Draft {
  Settings settings;
  Renamer tensors;
  std::int64_t width, inner, heads, vocab, positions;
  nlohmann::json config;

  /// For the families whose heads are all alike and fill the width.
  std::int64_t even_head_width() {
    if (width % heads != 0) throw settings["attention.head_count"].error("must divide embedding_length");
    settings.expect("attention.head_count_kv", heads);
    settings.expect("attention.key_length", width / heads);
    settings.expect("attention.value_length", width / heads);
    return width / heads;
  }
};

nlohmann::json rope_parameters(Settings& settings) {
  nlohmann::json rope = {{"rope_theta", settings.positive("rope.freq_base", 10000)}};
  const auto type = settings.find("rope.scaling.type");
  const bool is_off = type && type->string() == "none";
  if (!is_off) settings.expect("rope.scaling.type", "linear");
  settings.expect("rope.scaling.attn_factor", 1);
  // Only YaRN reads these.
  settings.find("rope.scaling.original_context_length");
  settings.find("rope.scaling.finetuned");

  // The first is the older name. A factor of 0 stands for none.
  double factor = 1;
  for (const char* key : {"rope.scale_linear", "rope.scaling.factor"}) {
    if (const auto field = settings.find(key)) factor = field->number() == 0 ? 1 : settings.positive(key);
  }
  if (!is_off && factor != 1) rope.update({{"rope_type", "linear"}, {"factor", factor}});
  return rope;
}

/// Llama 3's scaling is in the file only as what it divides each frequency by.
std::vector<float> frequency_divisors(const BlockTensor& tensor) {
  std::vector<float> divisors(tensor.stored.shape.front());
  as_stored(tensor).read(0, divisors);
  if (!std::ranges::all_of(divisors, [](float divisor) { return std::isfinite(divisor) && divisor > 0; })) {
    throw bad_input("{}: the tensor rope_freqs.weight must hold finite numbers above 0.",
                    tensor.stored.file->path().string());
  }
  return divisors;
}

void translate_llama(Draft& draft, const std::string& architecture) {
  auto& [settings, tensors, width, inner, heads, vocab, positions, config] = draft;
  const bool is_llama = architecture == "llama";
  const std::int64_t key_heads = settings.size("attention.head_count_kv", heads);
  const std::int64_t head_width = settings.size("attention.key_length", width / heads);
  if (heads % key_heads != 0) throw settings["attention.head_count_kv"].error("must divide head_count");
  settings.expect("attention.value_length", head_width);
  settings.expect("rope.dimension_count", head_width);

  // A file does not say which layers have biases, and "llama" is also Mistral and Qwen under Llama's name.
  const bool qkv_bias = architecture == "qwen2" || tensors.has("blk.0.attn_q.bias");
  const bool out_bias =
      architecture == "qwen3" ? qkv_bias : is_llama && qkv_bias && tensors.has("blk.0.attn_output.bias");
  std::string type = is_llama && qkv_bias && !out_bias ? "qwen2" : architecture;
  const bool mlp_bias = type == "llama" && tensors.has("blk.0.ffn_up.bias");
  if (const auto window = settings.find("attention.sliding_window"); window && window->integer() != 0) {
    if (type == "llama" && (qkv_bias || mlp_bias)) throw window->error("is not implemented beside biases");
    if (type == "llama") type = "mistral";
    config.update({{"sliding_window", settings.size("attention.sliding_window")},
                   {"use_sliding_window", true},
                   {"max_window_layers", 0}});
  }
  config.update({{"model_type", type},
                 {"num_key_value_heads", key_heads},
                 {"head_dim", head_width},
                 {"attention_bias", out_bias},
                 {"mlp_bias", mlp_bias},
                 {"rms_norm_eps", settings.positive("attention.layer_norm_rms_epsilon")},
                 {"rope_parameters", rope_parameters(settings)}});
  if (head_width < 2 || head_width % 2 != 0)
    throw settings["attention.head_count"].error(
        fmt::format("gives heads of {} values, which are not pairs", head_width));
  if (is_llama && tensors.has("rope_freqs.weight"))
    config["rope_divisors"] = frequency_divisors(tensors.take("rope_freqs.weight", {head_width / 2}));

  // Under "llama" the two values that turn together are neighbours. transformers has them half a head apart.
  const Layout turned =
      !is_llama ? Layout(as_stored) : [axes = RowAxes{head_width / 2, 2}](const BlockTensor& tensor) {
        return with_axes_swapped(tensor, axes);
      };
  tensors.add("token_embd", "embed_tokens", {vocab, width});
  tensors.add("output_norm", "norm", {width});
  tensors.add_layers("attn_norm", "layers.{}.input_layernorm", {width});
  tensors.add_layers("attn_q", "layers.{}.self_attn.q_proj", {heads * head_width, width}, qkv_bias, turned);
  tensors.add_layers("attn_k", "layers.{}.self_attn.k_proj", {key_heads * head_width, width}, qkv_bias,
                     turned);
  tensors.add_layers("attn_v", "layers.{}.self_attn.v_proj", {key_heads * head_width, width}, qkv_bias);
  if (architecture == "qwen3") {
    tensors.add_layers("attn_q_norm", "layers.{}.self_attn.q_norm", {head_width});
    tensors.add_layers("attn_k_norm", "layers.{}.self_attn.k_norm", {head_width});
  }
  tensors.add_layers("attn_output", "layers.{}.self_attn.o_proj", {width, heads * head_width}, out_bias);
  tensors.add_layers("ffn_norm", "layers.{}.post_attention_layernorm", {width});
  tensors.add_layers("ffn_gate", "layers.{}.mlp.gate_proj", {inner, width}, mlp_bias);
  tensors.add_layers("ffn_up", "layers.{}.mlp.up_proj", {inner, width}, mlp_bias);
  tensors.add_layers("ffn_down", "layers.{}.mlp.down_proj", {width, inner}, mlp_bias);
}

/// A file does not name its activation. For GPT-2 and NeoX llama.cpp runs this form of GELU, whatever the
/// original had.
constexpr const char* kTanhGelu = "gelu_new";

void translate_gpt2(Draft& draft, const std::string&) {
  draft.even_head_width();
  auto& [settings, tensors, width, inner, heads, vocab, positions, config] = draft;
  config.update({{"model_type", "gpt2"},
                 {"n_inner", inner},
                 {"activation_function", kTanhGelu},
                 {"layer_norm_epsilon", settings.positive("attention.layer_norm_epsilon")}});

  // transformers keeps GPT-2's matrices as [inputs, outputs].
  const Layout conv = [](const BlockTensor& tensor) {
    return tensor.stored.shape.size() == 2 ? transposed(tensor) : as_stored(tensor);
  };
  tensors.add("token_embd", "wte", {vocab, width});
  tensors.add("position_embd", "wpe", {positions, width});
  tensors.add("output_norm", "ln_f", {width}, true);
  tensors.add_layers("attn_norm", "h.{}.ln_1", {width}, true);
  tensors.add_layers("attn_qkv", "h.{}.attn.c_attn", {3 * width, width}, true, conv);
  tensors.add_layers("attn_output", "h.{}.attn.c_proj", {width, width}, true, conv);
  tensors.add_layers("ffn_norm", "h.{}.ln_2", {width}, true);
  tensors.add_layers("ffn_up", "h.{}.mlp.c_fc", {inner, width}, true, conv);
  tensors.add_layers("ffn_down", "h.{}.mlp.c_proj", {width, inner}, true, conv);
}

void translate_neox(Draft& draft, const std::string&) {
  const std::int64_t head_width = draft.even_head_width();
  auto& [settings, tensors, width, inner, heads, vocab, positions, config] = draft;
  const std::int64_t turning = settings.size("rope.dimension_count", head_width);
  if (turning > head_width)
    throw settings["rope.dimension_count"].error("must not be above the size of a head");
  nlohmann::json rope = rope_parameters(settings);
  // The count is found again by rounding down, so the share must not fall short of it.
  rope["partial_rotary_factor"] =
      std::min((static_cast<double>(turning) + 0.5) / static_cast<double>(head_width), 1.0);
  config.update({{"model_type", "gpt_neox"},
                 {"hidden_act", kTanhGelu},
                 {"layer_norm_eps", settings.positive("attention.layer_norm_epsilon")},
                 {"use_parallel_residual", settings["use_parallel_residual"].boolean()},
                 {"rope_parameters", rope}});

  // The file has all queries, then all keys, then all values. transformers has each head's three together.
  const Layout by_head = [axes = RowAxes{3, heads, head_width}](const BlockTensor& tensor) {
    return with_axes_swapped(tensor, axes);
  };
  tensors.add("token_embd", "embed_in", {vocab, width});
  tensors.add("output_norm", "final_layer_norm", {width}, true);
  tensors.add_layers("attn_norm", "layers.{}.input_layernorm", {width}, true);
  tensors.add_layers("attn_qkv", "layers.{}.attention.query_key_value", {3 * width, width}, true, by_head);
  tensors.add_layers("attn_output", "layers.{}.attention.dense", {width, width}, true);
  tensors.add_layers("ffn_norm", "layers.{}.post_attention_layernorm", {width}, true);
  tensors.add_layers("ffn_up", "layers.{}.mlp.dense_h_to_4h", {inner, width}, true);
  tensors.add_layers("ffn_down", "layers.{}.mlp.dense_4h_to_h", {width, inner}, true);
}

using Family = void (*)(Draft&, const std::string& architecture);

Family family_of(const Field& metadata) {
  if (const auto type = metadata.find("general.type"); type && type->string() != "model")
    throw type->error(fmt::format("is {}. Give the GGUF of a whole model", type->excerpt()));
  static const std::map<std::string, Family> families = {{"gpt2", translate_gpt2},
                                                         {"gptneox", translate_neox},
                                                         {"llama", translate_llama},
                                                         {"qwen2", translate_llama},
                                                         {"qwen3", translate_llama}};
  const Field architecture = metadata["general.architecture"];
  if (const auto found = families.find(architecture.string()); found != families.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(families.size());
  for (const auto& entry : families) names.push_back(entry.first);
  throw architecture.error(fmt::format("is {}, and from a GGUF only these are implemented: {}",
                                       architecture.excerpt(), fmt::join(names, ", ")));
}

}  // namespace

Translation translate(const Container& container) {
  const Field& metadata = container.metadata;
  const Family family = family_of(metadata);
  const std::string architecture = metadata["general.architecture"].string();
  Settings settings(metadata, architecture);
  settings.expect("attention.causal", true);
  for (const char* key : {"attention.clamp_kqv", "attention.max_alibi_bias", "expert_count",
                          "expert_used_count", "pooling_type"})
    settings.expect(key, 0);
  // The converter writes each epsilon that a config has, and a family has one kind of norm.
  settings.find("attention.layer_norm_epsilon");
  settings.find("attention.layer_norm_rms_epsilon");

  const std::int64_t layers = settings.size("block_count");
  const std::int64_t width = settings.size("embedding_length");
  const std::int64_t inner = settings.size("feed_forward_length");
  const std::int64_t heads = settings.size("attention.head_count");
  const std::int64_t positions = settings.size("context_length");
  Renamer tensors(container, layers);
  const std::int64_t vocab =
      settings.size("vocab_size", tensors.peek("token_embd.weight").stored.shape.front());
  // Without a head of its own, llama.cpp takes the embedding.
  if (tensors.has("output.weight")) tensors.add("output", "lm_head", {vocab, width});
  nlohmann::json config = {
      {"hidden_size", width},         {"intermediate_size", inner},  {"max_position_embeddings", positions},
      {"num_attention_heads", heads}, {"num_hidden_layers", layers}, {"tie_word_embeddings", true},
      {"vocab_size", vocab}};
  for (const std::string key : {"bos_token_id", "eos_token_id"}) {
    if (const auto id = metadata.find("tokenizer.ggml." + key)) config[key] = id->integer();
  }

  Draft draft{std::move(settings), std::move(tensors), width, inner, heads, vocab,
              positions,           std::move(config)};
  family(draft, architecture);
  draft.settings.expect_no_more();
  return {Field(std::move(draft.config), container.files.front()->path().string()),
          std::move(draft.tensors).finish()};
}

}  // namespace lockstep::gguf
