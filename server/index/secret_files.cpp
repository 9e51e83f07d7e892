#include "server/index/secret_files.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "server/secrets/values.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::index {
namespace {

constexpr size_t largestSecretFile = size_t{4} << 20;
constexpr size_t mostValuesInFile = 5000;
constexpr size_t mostFilesInFolder = 200;

/// A `.env` is often a copy of its example, and what that holds is in the repository for all to
/// see.
void dropExampleValues(const Path& file, std::vector<std::string>& values) {
  if (values.empty() || !file.filename().native().starts_with(".env")) return;
  for (const char* name : {".env.example", ".env.sample", ".env.template"}) {
    const std::string example =
        workspace::readSmallFile(file.parent_path() / name, workspace::LastLink::keep).value_or("");
    std::erase_if(
        values, [&](const std::string& value) { return example.find(value) != std::string::npos; });
  }
}

}  // namespace

SecretFiles::Content SecretFiles::judge(const Path& file, std::string_view bytes) {
  const std::string name = asciiLower(file.filename().native());
  const auto holds = [&](std::string_view text) { return bytes.find(text) != std::string::npos; };
  if (name == ".npmrc" || name == ".yarnrc.yml") {
    std::string settings = secrets::withoutCredentialLines(bytes);
    return {settings == bytes, std::move(settings)};
  }
  const bool isPublic = holds("-----BEGIN CERTIFICATE") || holds("PUBLIC KEY");
  return {(name.ends_with(".pem") || name.ends_with(".key")) && isPublic && !holds("PRIVATE KEY")};
}

std::optional<std::string> SecretFiles::bytesIfChanged(const Path& file, const tree::Stamp& stamp) {
  Known& known = known_[file.native()];
  if (known.stamp == stamp) return std::nullopt;
  known = {stamp.isRacy(tree::fileClockNow()) ? std::nullopt : std::optional(stamp)};
  return workspace::readSmallFile(file, workspace::LastLink::keep, largestSecretFile);
}

const SecretFiles::Content& SecretFiles::read(const Path& path, const tree::Stamp& stamp) {
  if (stamp.kind() == tree::Kind::folder) {
    readFolder(path);
  } else if (const std::optional<std::string> bytes = bytesIfChanged(path, stamp)) {
    const Content& content = known_[path.native()].content = judge(path, *bytes);
    std::vector<std::string> found;
    if (!content.harmless) found = secrets::valuesInFile(*bytes);
    found.resize(std::min(found.size(), mostValuesInFile));
    dropExampleValues(path, found);
    values_.insert(values_.end(), found.begin(), found.end());
  }
  return known_[path.native()].content;
}

void SecretFiles::readFolder(const Path& folder) {
  std::error_code error;
  size_t seen = 0;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end;
       !error && entry != end && ++seen <= mostFilesInFolder; entry.increment(error)) {
    const std::optional<tree::Stamp> stamp = tree::Stamp::of(entry->path());
    if (stamp && stamp->kind() == tree::Kind::file) read(entry->path(), *stamp);
  }
}

void SecretFiles::readGitConfig(const Path& file) {
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(file);
  const std::optional<std::string> bytes = stamp ? bytesIfChanged(file, *stamp) : std::nullopt;
  if (!bytes) return;
  const std::vector<std::string> found = secrets::valuesInVariable("", *bytes);
  values_.insert(values_.end(), found.begin(), found.end());
}

std::vector<std::string> SecretFiles::takeValues() { return std::exchange(values_, {}); }

}  // namespace lockstep::index
