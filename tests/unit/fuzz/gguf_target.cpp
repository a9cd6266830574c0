#include "gguf_target.hpp"

#include "core/digest.hpp"
#include "tokenizer/tokenizer.hpp"
#include "weights/gguf/model.hpp"
#include "weights/gguf/vocabulary.hpp"

namespace lockstep::test {
namespace {

/// The values of a key. Each begins with the number of its type.
namespace stored {

std::string u32(std::uint32_t value) { return word_of(value).substr(0, 4); }
std::string text(std::string_view value) { return word_of(value.size()).append(value); }
std::string count(std::uint32_t value) { return u32(4) + u32(value); }
std::string number(float value) { return u32(6) + u32(std::bit_cast<std::uint32_t>(value)); }
std::string yes() { return u32(7) + '\1'; }
std::string string(std::string_view value) { return u32(8) + text(value); }

template <typename Value>
std::string list(std::string (*item)(Value), const std::vector<Value>& values) {
  std::string bytes = u32(9) + item(values.front()).substr(0, 4) + word_of(values.size());
  for (const Value& value : values) bytes += item(value).substr(4);
  return bytes;
}

}  // namespace stored

class GgufSeed {
 public:
  void key(const std::string& name, const std::string& value) { keys_.push_back(stored::text(name) + value); }

  /// A matrix in Q4_0 if its rows are whole blocks, and anything else in F16. The dimensions are innermost
  /// first.
  void tensor(const std::string& name, const std::vector<std::uint64_t>& dimensions) {
    const bool quantized = dimensions.size() == 2 && dimensions.front() == 32;
    std::string record = stored::text(name) + stored::u32(dimensions.size());
    for (const std::uint64_t dimension : dimensions) record += word_of(dimension);
    records_.push_back(record + stored::u32(quantized ? 2 : 1) + word_of(data_.size()));
    const std::uint64_t rows = dimensions.size() == 2 ? dimensions.back() : 1;
    data_.append(rows * (quantized ? 18 : 2 * dimensions.front()), '<');
  }

  std::string bytes() const {
    std::string header = "GGUF" + stored::u32(3) + word_of(records_.size()) + word_of(keys_.size());
    for (const std::string& key : keys_) header += key;
    for (const std::string& record : records_) header += record;
    return header + std::string(header.size() % 2, '\0') + data_;
  }

 private:
  std::vector<std::string> keys_;
  std::vector<std::string> records_;
  std::string data_;
};

std::string gguf_seed(const std::string& architecture) {
  using namespace stored;
  const bool is_llama = architecture == "llama";
  GgufSeed seed;
  seed.key("general.architecture", string(architecture));
  seed.key("general.alignment", count(2));
  seed.key(architecture + ".block_count", count(1));
  seed.key(architecture + ".context_length", count(2));
  seed.key(architecture + ".embedding_length", count(4));
  seed.key(architecture + ".feed_forward_length", count(32));
  seed.key(architecture + ".attention.head_count", count(2));
  seed.key(architecture + (is_llama ? ".attention.layer_norm_rms_epsilon" : ".attention.layer_norm_epsilon"),
           number(1e-5));
  seed.key("tokenizer.ggml.model", string(is_llama ? "llama" : "gpt2"));
  seed.key("tokenizer.ggml.pre", string("qwen2"));
  seed.key("tokenizer.ggml.tokens", list<std::string_view>(string, {"<s>", "a", "b", "ab", "\u2581"}));
  seed.key("tokenizer.ggml.token_type", list<std::uint32_t>(count, {3, 1, 1, 1, 1}));
  seed.key("tokenizer.ggml.scores", list<float>(number, {0, -2, -3, -1, -4}));
  seed.key("tokenizer.ggml.merges", list<std::string_view>(string, {"a b"}));
  seed.key("tokenizer.ggml.bos_token_id", count(0));

  const auto layer = [&](const std::string& name, const std::vector<std::uint64_t>& dimensions) {
    seed.tensor(name + ".weight", dimensions);
    if (!is_llama) seed.tensor(name + ".bias", {dimensions.back()});
  };
  seed.tensor("token_embd.weight", {4, 5});
  for (const char* norm : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"}) layer(norm, {4});
  layer("blk.0.attn_output", {4, 4});
  layer("blk.0.ffn_up", {4, 32});
  layer("blk.0.ffn_down", {32, 4});
  if (is_llama) {
    for (const char* name : {"blk.0.attn_q", "blk.0.attn_k", "blk.0.attn_v"}) layer(name, {4, 4});
    layer("blk.0.ffn_gate", {4, 32});
    layer("rope_freqs", {1});
  } else {
    layer("blk.0.attn_qkv", {4, 12});
  }
  if (architecture == "gpt2") seed.tensor("position_embd.weight", {4, 2});
  if (architecture == "gptneox") seed.key("gptneox.use_parallel_residual", yes());
  return seed.bytes();
}

}  // namespace

std::vector<std::string> gguf_seeds() {
  return {gguf_seed("llama"), gguf_seed("gpt2"), gguf_seed("gptneox")};
}

void open_whole_gguf(const fs::path& path) {
  const gguf::Container container = gguf::read_container(path, [&](const std::string&) { return path; });
  for (const auto& [name, weight] : gguf::translate(container).weights) {
    std::vector<float> values(weight.rows() * weight.width());
    weight.read_all(values, 1);
  }
  Tokenizer(gguf::tokenizer_document(container.metadata, "model")).encode("ab a<s>b \u00E9");
}

}  // namespace lockstep::test
