#include "report/report.hpp"

#include "core/digest.hpp"
#include "core/names.hpp"

namespace lockstep {

std::string precision_of(const Report& report) {
  return report.context.numerics + ' ' + (report.context.tf32 ? "TF32" : report.context.dtype) +
         arithmetic_suffix(report.context.arithmetic) +
         (report.subject.dtype.empty() ? "" : " with a " + report.subject.dtype + " subject");
}

const std::string& dtype_of(const Report& report, const ModelRecord& model) {
  return model.dtype.empty() ? report.context.dtype : model.dtype;
}

std::string no_tokenizer_digest() { return sha256(""); }

}  // namespace lockstep
