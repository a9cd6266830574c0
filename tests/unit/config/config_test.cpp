#include "config/config.hpp"

#include "support/catch.hpp"
#include "support/files.hpp"

using namespace lockstep;

namespace {

Config with_preset(std::string_view text, EvaluateOptions options = {}, const Observer& observer = {}) {
  const test::TemporaryFolder folder;
  options.preset = folder.write("preset.yaml", text).string();
  return resolve_config(options, observer);
}

}  // namespace

TEST_CASE("flags override the profile, which overrides the preset") {
  const char* preset = "dataset: {seq_len: 64, stride: 64, preview_n: 5, final_n: 6, seed: 9}";
  CHECK(with_preset(preset).preview_n == 5);
  const Config config = with_preset(preset, {.profile = "ci", .seq_len = 32, .final_n = 7});
  CHECK((config.seq_len == 32 && config.preview_n == 200 && config.final_n == 7 && config.seed == 9));
  CHECK(config.policy.replicates == 1200);
  const Config release = with_preset(preset, {.profile = "release"});
  CHECK((!release.preview_n && !release.final_n && release.policy.replicates == 3200));
}

TEST_CASE("a preset with all of InvarLock's keys loads, and says what is ignored") {
  std::string notes;
  const Config config = with_preset(R"(
model: {id: gpt2, adapter: hf_causal, device: auto}
dataset: {provider: wikitext2, split: test, seq_len: 512, stride: 512, preview_n: 64, final_n: 64, seed: 42}
eval: {metric: {kind: ppl_causal}, loss: {type: causal}}
edit: {name: noop, plan: {}}
auto: {enabled: true, tier: balanced, probes: 0}
guards: {order: [invariants, spectral, rmt, variance]}
output: {dir: runs, save_model: false, save_report: true}
)",
                                    {}, {.note = [&](const std::string& note) { notes += note; }});
  CHECK(config.split == "test");
  CHECK(notes.find("ignored: auto, edit, guards, model, output") != std::string::npos);
}

TEST_CASE("a preset's corpus is beside the preset, unless it is an address") {
  using Sources = std::vector<std::string>;
  const test::TemporaryFolder folder;
  const auto resolved = [&](std::string_view text, const DataOptions& data = {}) {
    return resolve_config(EvaluateOptions{.preset = folder.write("p.yaml", text).string(), .data = data}, {});
  };
  const std::string beside = (folder.path() / "a.jsonl").string();
  CHECK(resolved("dataset: {file: a.jsonl}").corpus == Sources{beside});

  const char* several = "dataset: {file: [a.jsonl, 'hf://datasets/o/n/b.parquet'], text_field: body}";
  CHECK(resolved(several).corpus == Sources{beside, "hf://datasets/o/n/b.parquet"});
  CHECK(resolved(several).text_field == "body");
  const Config flagged = resolved(several, {.sources = {"c.jsonl"}, .text_field = "page"});
  CHECK((flagged.corpus == Sources{"c.jsonl"} && flagged.text_field == "page"));
}

TEST_CASE("what a preset cannot mean is refused by name") {
  const auto refused = [](std::string_view text, std::string_view words) {
    test::check_error(Status::bad_input, {"preset.yaml", words}, [&] { with_preset(text); });
  };
  refused("datset: {}", "datset is not a known key");
  refused("dataset: {seqlen: 8}", "dataset.seqlen is not a known key");
  refused("dataset: {seq_len: 512, stride: 256}", "must equal seq_len");
  refused("dataset: {final_n: 0}", "dataset.final_n must be from 1");
  refused("dataset: {file: []}", "must name at least one file");
  refused("dataset: {provider: c4}", "only wikitext2");
  refused("eval: {metric: {kind: ppl_mlm}}", "only ppl_causal");
  refused("edit: {name: quant_rtn}", "only noop");
}

TEST_CASE("unknown names list the known ones") {
  CHECK(resolve_config(EvaluateOptions{.preset = "causal_lm/wikitext2_512"}, {}).seq_len == 512);
  test::check_error(Status::bad_input, {"wikitext2_512"},
                    [] { resolve_config(EvaluateOptions{.preset = "wiki"}, {}); });
  test::check_error(Status::bad_input, {"ci, dev, release"},
                    [] { resolve_config(EvaluateOptions{.profile = "prod"}, {}); });
}
