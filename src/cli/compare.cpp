#include "cli/instrument.hpp"
#include "core/publication.hpp"

namespace lockstep::cli {

Action define_compare(CLI::App& command) {
  struct Options {
    std::vector<fs::path> folders;
    std::optional<fs::path> markdown;
  };
  const auto flags = define_flags<Options>(command);
  command.description("Set the operators of two or more probes against each other");
  command.footer("Example:\n  lockstep compare probes/a100 probes/h100 --markdown comparison.md");
  add_reports(command, "folders", flags->options.folders, "What `probe` wrote")->type_name("DIR")->required();
  add_path(command, "--markdown", flags->options.markdown, "Write the result here too, as Markdown");
  return instrument_action(flags, [](const Options& options, const Observer&) {
    const std::optional<Publication> publication(options.markdown);
    diagnose::Diagnosis diagnosis = diagnose::compare_probes(options.folders);
    if (publication) publication->publish({{options.markdown->filename(), as_markdown(diagnosis)}});
    return diagnosis;
  });
}

}  // namespace lockstep::cli
