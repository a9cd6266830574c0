#include "report/tokens.hpp"

#include <algorithm>
#include <cstring>
#include <list>

#include "core/digest.hpp"
#include "core/error.hpp"
#include "core/safetensors.hpp"
#include "report/format.hpp"

namespace lockstep {
namespace {

/// Copies the tensors of one file out, by name.
class TensorFile {
 public:
  explicit TensorFile(const fs::path& path) : path_(path), tensors_(read_safetensors(path)) {}

  bool has(const char* name) const { return tensors_.contains(name); }

  /// Returns the tensor's shape.
  template <typename Values>
  std::vector<std::int64_t> copy(const char* name, const char* dtype, Values& values) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) throw bad_input("{} has no tensor named {}.", path_.string(), name);
    const StoredTensor& tensor = found->second;
    if (tensor.dtype != dtype || tensor.bytes.empty())
      throw bad_input("{}: {} must be {}, and not empty.", path_.string(), name, dtype);
    values.resize(tensor.bytes.size() / sizeof(values[0]));
    std::memcpy(values.data(), tensor.bytes.data(), tensor.bytes.size());
    return tensor.shape;
  }

 private:
  fs::path path_;
  StoredTensors tensors_;
};

TokenTable read_table(const fs::path& path, bool with_ids) {
  const TensorFile file(path);
  std::vector<std::int64_t> shape;
  const auto copy = [&](const char* name, const char* dtype, auto& values) {
    const std::vector<std::int64_t> own = file.copy(name, dtype, values);
    if (shape.empty()) shape = own;
    if (own != shape || shape.size() != 2)
      throw bad_input("{}: {} must be {}, of shape [windows, seq_len].", path.string(), name, dtype);
  };
  TokenTable table;
  if (with_ids) copy("ids", "I32", table.ids);
  copy("scored", "BOOL", table.scored);
  for (const StoredColumn& column : kStoredColumns) {
    if (column.quantity != std::string_view(kLoss) && !file.has(column.name)) continue;
    std::vector<std::uint8_t> flags;
    Column& values = table.columns[column.name];
    column.is_flag ? copy(column.name, "BOOL", flags) : copy(column.name, "F32", values);
    values.insert(values.end(), flags.begin(), flags.end());
  }
  table.seq_len = shape[1];
  return table;
}

std::string stored_bytes(const StoredColumn& column, const Column& values) {
  if (!column.is_flag) return std::string(bytes_of(values));
  return std::string(bytes_of(std::vector<std::uint8_t>(values.begin(), values.end())));
}

Spellings read_spellings(const fs::path& path) {
  const TensorFile file(path);
  std::vector<std::int32_t> ids;
  std::vector<std::int64_t> ends;
  std::string bytes;
  file.copy("ids", "I32", ids);
  file.copy("ends", "I64", ends);
  file.copy("bytes", "U8", bytes);
  if (ends.size() != ids.size() || !std::ranges::is_sorted(ends) || ends.front() < 0 ||
      ends.back() != std::ssize(bytes)) {
    throw bad_input("{}: ends must have one entry for each id, and rise to the length of bytes.",
                    path.string());
  }
  Spellings spellings;
  std::int64_t start = 0;
  for (size_t i = 0; i < ids.size(); start = ends[i++])
    spellings[ids[i]] = bytes.substr(start, ends[i] - start);
  return spellings;
}

std::string encode_spellings(const Spellings& spellings) {
  std::vector<std::int32_t> ids;
  std::vector<std::int64_t> ends;
  std::string bytes;
  for (const auto& [id, spelling] : spellings) {
    bytes += spelling;
    ids.push_back(id);
    ends.push_back(std::ssize(bytes));
  }
  return encode_safetensors({{"ids", {"I32", {std::ssize(ids)}, bytes_of(ids)}},
                             {"ends", {"I64", {std::ssize(ends)}, bytes_of(ends)}},
                             {"bytes", {"U8", {std::ssize(bytes)}, bytes}}});
}

}  // namespace

Column scored_values(const TokenTable& table, const std::string& column) {
  const Column& all = table[column];
  Column values;
  for (size_t i = 0; i < table.scored.size(); ++i) {
    if (table.scored[i] != 0) values.push_back(all[i]);
  }
  return values;
}

Properties column_digests(const TokenTable& table) {
  std::map<std::string, Hasher> hashers;
  for (const StoredColumn& column : kStoredColumns) {
    if (table.columns.contains(column.name))
      hashers[column.group].add(stored_bytes(column, scored_values(table, column.name)));
  }
  Properties digests;
  for (auto& [group, hasher] : hashers) digests[group] = hasher.hex();
  return digests;
}

Properties column_digests(const Report& report) {
  Properties digests;
  for (const Role& role : kRoles) digests[role.name] = (report.*role.record).losses_digest;
  if (report.divergence) digests[kDivergenceGroup] = report.divergence->digest;
  return digests;
}

std::vector<double> window_means_of(const Report& report, std::string_view group) {
  const auto joined = [](std::vector<double> preview, const std::vector<double>& final) {
    preview.insert(preview.end(), final.begin(), final.end());
    return preview;
  };
  if (group == kDivergenceGroup)
    return joined(report.divergence.value().preview_kl, report.divergence.value().final_kl);
  const ModelRecord& model = group == "baseline" ? report.baseline : report.subject;
  return joined(model.preview.logloss, model.final.logloss);
}

TokenTable read_tokens(const fs::path& path) { return read_table(path, /*with_ids=*/true); }

bool has_token_table(const fs::path& folder) {
  return is_there(folder / kTokensFileName) || is_there(folder / kLossesFileName);
}

TokenTable read_token_table(const fs::path& folder) {
  if (!is_there(folder / kTokensFileName) && is_there(folder / kLossesFileName))
    return read_table(folder / kLossesFileName, /*with_ids=*/false);
  TokenTable table = read_tokens(folder / kTokensFileName);
  if (is_there(folder / kSpellingsFileName)) table.spellings = read_spellings(folder / kSpellingsFileName);
  return table;
}

Files token_files(const TokenTable& table) {
  const std::vector<std::int64_t> shape = {std::ssize(table.scored) / table.seq_len, table.seq_len};
  StoredTensors tensors = {{"scored", {"BOOL", shape, bytes_of(table.scored)}}};
  std::list<std::string> contents;
  for (const StoredColumn& column : kStoredColumns) {
    if (!table.columns.contains(column.name)) continue;
    if (!is_finite(table[column.name]))
      throw run_failed("No report was written, because a token's {} is not finite.", column.quantity);
    tensors[column.name] = {column.is_flag ? "BOOL" : "F32", shape,
                            contents.emplace_back(stored_bytes(column, table[column.name]))};
  }
  if (table.ids.empty()) return {{kLossesFileName, encode_safetensors(tensors)}};
  tensors["ids"] = {"I32", shape, bytes_of(table.ids)};
  Files files = {{kTokensFileName, encode_safetensors(tensors)}};
  if (!table.spellings.empty()) files.emplace_back(kSpellingsFileName, encode_spellings(table.spellings));
  return files;
}

}  // namespace lockstep
