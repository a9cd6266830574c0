#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// A JUnit XML file, as CI systems show it. All text is escaped.
class JunitFile {
 public:
  enum class Result { passed, failed, skipped };
  struct Case {
    std::string name;
    Result result = Result::failed;
    std::string message;
  };
  static Result result_of(bool passed) { return passed ? Result::passed : Result::failed; }

  /// `output` is lines that belong to no one case.
  void add_suite(const std::string& name, const std::vector<Case>& cases,
                 const std::vector<std::string>& output);
  std::string text(const std::string& name) const;

 private:
  std::string suites_;
  std::size_t tests_ = 0;
  std::size_t failures_ = 0;
};

}  // namespace lockstep
