#include "lockstep/drift.hpp"

#include <fmt/format.h>

#include <limits>

#include "core/digest.hpp"
#include "core/escape.hpp"
#include "report/table_check.hpp"
#include "report/tokens.hpp"
#include "report/write.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "unit/report/sample.hpp"

namespace lockstep::test {
namespace {

using Names = std::vector<std::string>;

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  REQUIRE(text.find(from) != std::string::npos);
  return text.replace(text.find(from), from.size(), to);
}

std::string bare_ratio(std::string_view ratio) {
  return fmt::format(R"({{"primary_metric": {{"ratio_vs_baseline": {}}}}})", ratio);
}

/// The same report as InvarLock would have written it.
std::string foreign(const Report& report) {
  return replaced(report_json(report), "\"lockstep\"", "\"other\"");
}

/// Two equal reports for a test to pull apart.
struct Pair {
  TemporaryFolder folder;
  Report reference = sample_report();
  Report candidate = sample_report();
  DriftOptions options;

  Pair() { reference.policy.max_ratio = candidate.policy.max_ratio = std::nullopt; }

  DriftResult check(const std::string& first, const std::string& second) {
    options.reference = folder.write("reference.json", first);
    options.candidates = {folder.write("candidate.json", second)};
    return check_drift(options);
  }
  DriftResult check() { return check(report_json(reference), report_json(candidate)); }

  Names failures() {
    const DriftResult result = check();
    Names names;
    for (const DriftCheck& entry : result.candidates[0].checks) {
      if (!entry.passed) names.push_back(entry.name);
    }
    CHECK(result.passed == names.empty());
    return names;
  }

  void refuses(std::string_view words) {
    check_error(Status::bad_input, {words}, [&] { check(); });
  }
};

TEST_CASE_METHOD(Pair, "Equal reports pass six checks at a tolerance of 0, and the next double fails") {
  options.tolerance = 0;
  const DriftResult result = check();
  CHECK(result.passed);
  CHECK(result.candidates[0].checks.size() == 6);
  CHECK(result.candidates[0].context.empty());
  CHECK(result.candidates[0].notices.empty());
  candidate.comparison.ratio = std::nextafter(reference.comparison.ratio, 2);
  CHECK(failures() == Names{"ratio"});
}

TEST_CASE_METHOD(Pair, "A broken device fails although its ratio is 1") {
  reference.comparison.ratio = candidate.comparison.ratio = 1;
  reference.baseline.final.perplexity = reference.subject.final.perplexity = 30;
  candidate.baseline.final.perplexity = candidate.subject.final.perplexity = 3000;
  candidate.context.device = "mps";
  CHECK(failures() == Names{"baseline_final_perplexity", "subject_final_perplexity"});
}

TEST_CASE_METHOD(Pair, "The candidate's device picks the bands, and a value on a band passes") {
  const auto device = GENERATE(std::pair{"cpu", 0.001}, std::pair{"mps", 0.005}, std::pair{"cuda:1", 0.01});
  const double sign = GENERATE(1, -1);
  const auto move_by = [&](double band) {
    candidate.comparison.ratio = reference.comparison.ratio + sign * band;
    candidate.baseline.preview.perplexity = reference.baseline.preview.perplexity * (1 + sign * band);
    candidate.subject.preview.perplexity = reference.subject.preview.perplexity * (1 + sign * band);
    candidate.subject.final.logloss[0] = reference.subject.final.logloss[0] + sign * 5 * band;
  };
  reference.context.device = "cuda:0";
  candidate.context.device = device.first;
  move_by(device.second);
  CHECK(failures().empty());
  move_by(device.second + 1e-12);
  CHECK(failures() ==
        Names{"ratio", "baseline_preview_perplexity", "subject_preview_perplexity", "worst_window"});
}

TEST_CASE_METHOD(Pair, "The worst window is sought over both models and both sets") {
  candidate.subject.preview.logloss[0] += 0.125;
  CHECK(check().candidates[0].checks.back().detail == "subject, window 0 (preview set)");
  candidate.baseline.final.logloss = {3.25, 3.0};
  const DriftCheck worst = check().candidates[0].checks.back();
  CHECK(worst.detail == "baseline, window 2 (final set)");
  CHECK(worst.measurement->drift == 0.5);
  CHECK(failures() == Names{"worst_window"});
}

TEST_CASE_METHOD(Pair, "A tolerance overrides every band") {
  candidate.subject.final.logloss[0] += 0.5;
  options.bands = folder.write("bands.yaml", "mps: 0.001\n");
  options.tolerance = 0.1;
  CHECK(failures().empty());
  options.tolerance = 0.099;
  CHECK(failures() == Names{"worst_window"});
  options.tolerance =
      GENERATE(-0.01, std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity());
  refuses("--tolerance");
}

TEST_CASE_METHOD(Pair, "A bands file takes the place of the built-in bands") {
  const auto use = [&](std::string_view text) { options.bands = folder.write("bands", text); };
  candidate.comparison.ratio += 0.05;
  candidate.subject.final.logloss[0] += 0.25;
  use("cpu: 5e-2");
  CHECK(failures().empty());
  use("\xEF\xBB\xBF"
      "cpu:\r\n  ratio: 0.01\r\n  perplexity: 1\r\n  window: 1\r\n");
  CHECK(failures() == Names{"ratio"});
  use(R"({"cpu": {"ratio": 1, "perplexity": 1, "window": 0.2}})");
  CHECK(failures() == Names{"worst_window"});

  use("cuda: 0.01");
  refuses("no band for \"cpu\"");
  use("# cpu: 0.01");
  refuses("holds no bands");
  use("gpu: 0.01");
  refuses("gpu is not a known key");
  use("cpu: {ratio: 1, perplexity: 1, windows: 1}");
  refuses("cpu.windows is not a known key");
  use("cpu: {ratio: 1, perplexity: 1}");
  refuses("cpu.window is missing");
  use("cpu: -1");
  refuses("0 or more");
  use("cpu: .nan");
  refuses("must be a number");
}

TEST_CASE_METHOD(Pair, "Reports of different work are refused, by field") {
  const auto refused_after = [&](std::string_view words, auto change) {
    candidate = reference;
    change();
    refuses(words);
  };
  const std::string other(64, '0');
  refused_after("digests.baseline_weights", [&] { candidate.baseline.weights_digest = other; });
  refused_after("digests.subject_weights", [&] { candidate.subject.weights_digest = other; });
  refused_after("digests.windows", [&] { candidate.dataset.windows_digest = other; });
  refused_after("meta.seed: 42 against 43", [&] { candidate.seed = 43; });
  refused_after("dataset.seq_len", [&] { candidate.dataset.seq_len = 8; });
  refused_after("bootstrap.replicates", [&] { candidate.policy.replicates = 1000; });
  refused_after("gates.max_ratio: not set against 1.5", [&] { candidate.policy.max_ratio = 1.5; });
  refused_after("candidate.json cannot be compared: its meta.determinism.level",
                [&] { candidate.determinism.level = "tolerance"; });
  refused_after("reference.json cannot be compared", [&] { reference.determinism.level = "off"; });
}

TEST_CASE_METHOD(Pair, "Context may differ, and is listed") {
  candidate.context = {"cuda:0", "exact", 1, "float32", false, 8, "off", "host", reference.context.platform};
  candidate.context.platform["gpu"] = "H100";
  candidate.subject.id = "renamed.pt";
  candidate.subject.losses_digest = std::string(64, '0');
  const DriftResult result = check();
  CHECK(result.passed);
  Names lines;
  for (const Difference& entry : result.candidates[0].context)
    lines.push_back(fmt::format("{} {} {}", entry.field, entry.reference.value_or("-"), *entry.candidate));
  CHECK(lines == Names{"meta.device cpu cuda:0", "lockstep.numerics native exact", "lockstep.arithmetic - 1",
                       "lockstep.assurance strict off", "lockstep.platform.gpu - H100",
                       "meta.model_id traced.pt renamed.pt"});
}

/// Two exact reports in folders, with the tokens files of the sample's three windows.
struct ExactPair : Pair {
  TokenTable expected{.seq_len = 4,
                      .ids = std::vector<std::int32_t>(12, 7),
                      .scored = {0, 1, 1, 1, 0, 1, 1, 1, 0, 1, 1, 1},
                      .columns = {{"baseline_loss", {0, 1, 2, 3, 0, 4, 5, 6, 0, 7, 8, 9}},
                                  {"subject_loss", {0, 9, 8, 7, 0, 6, 5, 4, 0, 3, 2, 0}}}};
  TokenTable actual = expected;

  ExactPair() {
    reference.context.numerics = candidate.context.numerics = "exact";
    reference.context.arithmetic = candidate.context.arithmetic = 1;
    options.tolerance = 1000;
  }

  fs::path write(const char* name, Report& report, const TokenTable& tokens) const {
    const auto digest = [](const std::vector<float>& x) {
      return sha256(bytes_of(std::array{x[1], x[2], x[3], x[5], x[6], x[7], x[9], x[10], x[11]}));
    };
    report.baseline.losses_digest = digest(tokens["baseline_loss"]);
    report.subject.losses_digest = digest(tokens["subject_loss"]);
    report.dataset.windows_digest = plan_digest(plan_of_report(report, tokens));
    write_files(folder.path() / name, report_files(report, tokens, ""));
    return folder.path() / name;
  }

  DriftResult compare() {
    options.reference = write("reference", reference, expected);
    options.candidates = {write("candidate", candidate, actual)};
    return check_drift(options);
  }

  std::string subject_detail() const {
    const DriftResult result = check_drift(options);
    CHECK_FALSE(result.passed);
    return result.candidates[0].checks[1].detail;
  }
};

TEST_CASE_METHOD(ExactPair, "Exact reports must have the same bits, whatever the band") {
  CHECK(drift_table(compare()).ends_with("PASS: 1 of 1 candidate equal bit for bit.\n"));

  actual.columns["subject_loss"][6] = std::nextafter(5.0F, 6.0F);
  actual.columns["subject_loss"][11] = -0.0F;
  const DriftResult result = compare();
  CHECK(result.candidates[0].checks[0].passed);
  const std::string detail =
      "the bits differ in 2 of 9 tokens, first in window 1 (final set) at token 2: a loss of 5 against "
      "5.0000005";
  CHECK(subject_detail() == detail);
  for (const auto summary : {drift_table, drift_json, drift_markdown, drift_junit})
    CHECK(summary(result).find("at token 2") != std::string::npos);

  actual = expected;
  actual.columns["baseline_loss"][1] = 2;
  CHECK(
      compare().candidates[0].checks[0].detail.ends_with("(preview set) at token 1: a loss of 1 against 2"));
}

TEST_CASE_METHOD(ExactPair, "A token file that is damaged or another run's is refused") {
  compare();
  const fs::path file = options.candidates[0] / "tokens.safetensors";
  const auto refuses_table = [&](std::string_view words) {
    write_files(options.candidates[0], token_files(actual));
    check_error(Status::bad_input, {"candidate", words}, [&] { check_drift(options); });
  };
  SECTION("other losses") {
    actual.columns["subject_loss"][9] = 4;
    refuses_table("lockstep.digests.subject_losses");
  }
  SECTION("other ids") {
    actual.ids[2] = 8;
    refuses_table("lockstep.digests.windows");
  }
  SECTION("a value where none is scored") {
    actual.columns["subject_loss"][0] = 1;
    refuses_table("at token 0");
  }
  SECTION("cut short") {
    fs::resize_file(file, GENERATE(0, 20, 300));
    check_error(Status::bad_input, {"tokens.safetensors"}, [&] { check_drift(options); });
  }
}

TEST_CASE_METHOD(ExactPair, "Without a token file, the verdict says what was not compared") {
  compare();
  fs::remove(options.candidates[0] / "tokens.safetensors");
  const DriftResult result = check_drift(options);
  CHECK(result.passed);
  CHECK(result.candidates[0].not_compared ==
        "single tokens, because the candidate's tokens.safetensors is missing");
  CHECK(drift_table(result).find("PASS: 1 of 1 candidate with equal digests. Not compared") !=
        std::string::npos);
  CHECK(drift_junit(result).find("<skipped") != std::string::npos);
}

TEST_CASE_METHOD(ExactPair, "Equal digests beside unequal figures are not equal bit for bit") {
  candidate.subject.final.logloss[1] += 1e-9;
  CHECK_FALSE(compare().passed);
}

TEST_CASE_METHOD(ExactPair, "Exact candidates are held to each other, whatever the reference") {
  Report native = reference;
  native.context = sample_report().context;
  const fs::path first = write("first", reference, expected);
  options.reference = GENERATE(false, true) ? write("native", native, expected)
                                            : folder.write("ratio.json", bare_ratio("1.133"));
  options.candidates = {first, write("second", candidate, actual)};
  CHECK(check_drift(options).passed);

  actual.columns["subject_loss"][6] = std::nextafter(5.0F, 6.0F);
  write("second", candidate, actual);
  const DriftResult result = check_drift(options);
  CHECK_FALSE(result.passed);
  CHECK(result.candidates[0].passed);
  CHECK(result.candidates[1].unequal_to == first.string());
}

TEST_CASE_METHOD(Pair, "A thinner report does not stand in for a required device") {
  options.require_devices = {"cuda"};
  candidate.context.device = "cuda:0";
  const std::string stub = R"({"meta": {"device": "cuda"}, "primary_metric": {"ratio_vs_baseline": 1.133}})";
  CHECK(check().passed);
  CHECK(check(foreign(reference), foreign(candidate)).passed);
  CHECK(check(bare_ratio("1.133"), stub).passed);
  for (const auto& [first, second] :
       {std::pair(report_json(reference), stub), std::pair(stub, report_json(reference)),
        std::pair(foreign(reference), stub), std::pair(report_json(reference), foreign(candidate))}) {
    const DriftResult result = check(first, second);
    CHECK(result.candidates[0].passed);
    CHECK_FALSE(result.passed);
    CHECK(drift_table(result).find("gives less to check") != std::string::npos);
  }
}

TEST_CASE_METHOD(Pair, "Devices that agree on a subject that failed get both verdicts, and no PASS") {
  reference.policy.max_ratio = candidate.policy.max_ratio = 1.1;
  const DriftResult result = check();
  CHECK(result.passed);
  CHECK_FALSE(result.gates_passed);
  for (const std::string& summary : {drift_table(result), drift_markdown(result)}) {
    CHECK(summary.find("PASS") == std::string::npos);
    CHECK(summary.find("The devices agree: 1 of 1") != std::string::npos);
    CHECK(summary.find("The subject FAILED its --max-ratio gate.") != std::string::npos);
  }
  CHECK(drift_junit(result).find("failures=\"2\"") != std::string::npos);
}

TEST_CASE_METHOD(ExactPair, "Without a token file, a mismatch names the window") {
  actual.columns["subject_loss"][9] = 4;
  candidate.subject.final.logloss[1] = 3.75;
  compare();
  fs::remove(options.candidates[0] / "tokens.safetensors");
  CHECK(
      subject_detail().ends_with("window 2 (final set): 3.625 against 3.75. No token can be named, because "
                                 "the candidate's tokens.safetensors is missing"));

  candidate.subject.final = reference.subject.final;
  compare();
  fs::remove(options.reference / "tokens.safetensors");
  CHECK(subject_detail().starts_with("the loss digests differ, although every window's mean loss is equal"));
  CHECK(subject_detail().ends_with("reference's tokens.safetensors is missing"));
}

TEST_CASE_METHOD(ExactPair, "Another arithmetic, or none, gets the bands") {
  actual.columns["subject_loss"][9] = 4;
  const int version = GENERATE(0, 2);
  candidate.context.numerics = version == 0 ? "native" : "exact";
  candidate.context.arithmetic = version;
  const DriftResult result = compare();
  CHECK(drift_table(result).ends_with("PASS: 1 of 1 candidate within the bands.\n"));
  CHECK(result.candidates[0].notices.size() == (version == 0 ? 0 : 1));
}

TEST_CASE_METHOD(ExactPair, "An exact report that names no arithmetic is damaged") {
  candidate.context.arithmetic = 0;
  refuses("lockstep.arithmetic is missing");
}

TEST_CASE_METHOD(Pair, "A bare ratio is compared on that, with a notice") {
  const DriftResult result = check(bare_ratio("1.0"), bare_ratio("1.01"));
  CHECK(result.passed);
  CHECK(result.candidates[0].checks.size() == 1);
  CHECK(result.candidates[0].notices.at(1).starts_with("The candidate has only a ratio"));
  CHECK_FALSE(check(bare_ratio("1.0"), bare_ratio("1.0101")).passed);
  CHECK(check(report_json(reference), bare_ratio("1.133")).passed);
  CHECK_FALSE(check(bare_ratio("-1e308"), bare_ratio("1e308")).passed);
  for (const char* ratio : {"NaN", "Infinity", "1e999", "null", "true", "\"nan\""})
    check_error(Status::bad_input, {"reference.json"}, [&] { check(bare_ratio(ratio), bare_ratio(ratio)); });
}

TEST_CASE_METHOD(Pair, "InvarLock's report is compared on what it has") {
  candidate.determinism.level = "off";
  const DriftResult result = check(report_json(reference), foreign(candidate));
  CHECK(result.passed);
  CHECK(result.candidates[0].checks.size() == 5);
  CHECK(result.candidates[0].notices.size() == 2);

  candidate.subject.final.perplexity *= 100;
  CHECK_FALSE(check(foreign(reference), foreign(candidate)).passed);

  candidate.subject.id = "other.pt";
  candidate.dataset.final.token_counts[1] = 2;
  check_error(Status::bad_input, {"meta.model_id", "final.token_counts"},
              [&] { check(foreign(reference), foreign(candidate)); });
  check_error(Status::bad_input, {"final.logloss: 2 windows against 1 window"},
              [&] { check(foreign(reference), replaced(foreign(reference), "3.125,", "")); });
}

TEST_CASE_METHOD(Pair, "Python's NaN is refused only where a check needs the number") {
  const std::string report = R"({"meta": {"device": "a\"NaN\\"}, "confidence": [NaN, Infinity, -Infinity],
                                 "primary_metric": {"ratio_vs_baseline": 1.0, "final": 30}})";
  options.tolerance = 0.01;
  const DriftResult result = check(report, report);
  CHECK(result.passed);
  CHECK(result.reference.device == "a\"NaN\\");
  check_error(Status::bad_input, {"primary_metric.final must be a number, not \"NaN\""},
              [&] { check(report, replaced(report, "30", "NaN")); });
}

TEST_CASE_METHOD(Pair, "A damaged report of ours is not taken for InvarLock's") {
  const std::string whole = report_json(reference);
  const auto refused = [&](std::string_view from, std::string_view to, std::string_view words) {
    check_error(Status::bad_input, {"candidate.json", words},
                [&] { check(whole, replaced(whole, from, to)); });
  };
  refused(R"("lockstep": {)", R"("lockstep": null, "was": {)", "lockstep is missing");
  refused("\"digests\"", "\"was\"", "lockstep.digests is missing");
  refused("\"evaluation_windows\"", "\"was\"", "evaluation_windows is missing");
  refused("\"baseline_ref\"", "\"was\"", "baseline_ref is missing");
  candidate.subject.final.perplexity = 0;
  refuses("primary_metric.final must be above 0");
}

TEST_CASE_METHOD(Pair, "A required device is the reference's or a candidate's") {
  candidate.context.device = "cuda:1";
  options.require_devices = {"cpu", "cuda", "cuda:1"};
  CHECK(check().passed);
  options.require_devices = {"cpu", GENERATE("mps", "cuda:0")};
  const DriftResult result = check();
  CHECK_FALSE(result.passed);
  CHECK(result.candidates[0].passed);
  CHECK_FALSE(result.required_devices[1].present);
  options.require_devices = {"gpu"};
  refuses("not \"gpu\"");
}

TEST_CASE("Other people's text stays text") {
  CHECK(printable("modèle 模型") == "modèle 模型");
  CHECK(printable("a\x1b[2J\n\xff") == R"(a\x1b[2J\x0a\xff)");
  CHECK(printable("\xc2\x9b\xef\xbf\xbf") == R"(\xc2\x9b\xef\xbf\xbf)");
  CHECK(xml_text("<a b=\"c\">&\x01") == R"(&lt;a b=&quot;c&quot;&gt;&amp;\x01)");
  CHECK(markdown_text("reports/baseline_cpu") == "reports/baseline_cpu");
  CHECK(markdown_text("_a_|[b](http://c) *`<i>") == R"(\_a\_\|\[b\](http\://c) \*\`&lt;i&gt;)");
}

}  // namespace
}  // namespace lockstep::test
