#include "core/junit.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/escape.hpp"

namespace lockstep {

void JunitFile::add_suite(const std::string& name, const std::vector<Case>& cases,
                          const std::vector<std::string>& output) {
  const auto failed = std::ranges::count(cases, Result::failed, &Case::result);
  tests_ += cases.size();
  failures_ += failed;
  suites_ += fmt::format("  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\">\n",
                         xml_text(name), cases.size(), failed);
  for (const Case& entry : cases) {
    const std::string message = xml_text(entry.message);
    const std::string content =
        entry.result == Result::passed    ? fmt::format("<system-out>{}</system-out>", message)
        : entry.result == Result::skipped ? fmt::format("<skipped message=\"{}\"/>", message)
                                          : fmt::format("<failure message=\"{0}\">{0}</failure>", message);
    suites_ += fmt::format("    <testcase classname=\"{}\" name=\"{}\">\n      {}\n    </testcase>\n",
                           xml_text(name), xml_text(entry.name), content);
  }
  if (!output.empty()) {
    suites_ += "    <system-out>";
    for (const std::string& line : output) suites_ += xml_text(line) + '\n';
    suites_ += "</system-out>\n";
  }
  suites_ += "  </testsuite>\n";
}

std::string JunitFile::text(const std::string& name) const {
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      "<testsuites name=\"{}\" tests=\"{}\" failures=\"{}\">\n{}</testsuites>\n",
      xml_text(name), tests_, failures_, suites_);
}

}  // namespace lockstep
