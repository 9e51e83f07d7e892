#include "server/extensions/packages/store.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/private_folder.hpp"
#include "server/config/schema.hpp"
#include "server/extensions/foreign_text.hpp"

namespace lockstep::extensions {
namespace {

constexpr int64_t packageFormat = 1;

bool isPackageName(const std::string& name) {
  return !name.empty() && name.size() <= 64 && identifierFrom(name) == name && name.front() != '-';
}

void requireKnownFormat(const JsonReader& input) {
  if (input["format"].optionalInteger(1).value_or(1) <= packageFormat) return;
  input["format"].reject("is from a newer Lockstep; upgrade to use it");
}

Json checkedExtensions(const JsonReader& input) {
  Json extensions = input.present() ? input.json() : Json::object();
  config::requireValidPrograms({{"extensions", extensions}});
  return extensions;
}

std::vector<Path> entriesOf(const Path& folder) {
  std::error_code missing;
  const std::filesystem::directory_iterator entries(folder, missing);
  if (missing && missing != std::errc::no_such_file_or_directory) {
    throwSystemError("Cannot read " + folder.string(), missing.value());
  }
  return {begin(entries), end(entries)};
}

/// So that after a power cut no record names files that are empty.
void syncTree(const Path& folder) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    syncToDisk(openFile(entry.path(), O_RDONLY).get(), entry.path().native());
  }
  syncFolder(folder);
}

}  // namespace

Package Package::inspect(const Source& source, const Fetched& fetched) {
  Package package{.source = source.shown(),
                  .ref = source.ref,
                  .commit = fetched.commit,
                  .folder = fetched.folder};
  try {
    const std::string bytes = readFileIfPresent(fetched.folder / manifestName).value_or("{}");
    const size_t start = bytes.starts_with(utf8Bom) ? utf8Bom.size() : 0;
    const Json manifest =
        Json::parse(std::string_view(bytes).substr(start), Json::Dialect::relaxed);
    const JsonReader input(manifest);
    if (!manifest.isObject()) input.reject("must be an object");
    requireKnownFormat(input);
    package.name = input["name"].optionalText().value_or(identifierFrom(source.stem()));
    if (!isPackageName(package.name))
      input["name"].reject("must be 1 to 64 letters, digits, `-` and `_`");
    package.description = plainLine(input["description"].optionalText().value_or(""), 300);
    package.extensions = checkedExtensions(input["extensions"]);
  } catch (const Failure& failure) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("The package's {} is wrong: {}", manifestName, failure.what()));
  }
  return package;
}

std::vector<ProgramSpec> Package::programs() const {
  std::vector<ProgramSpec> specs = decodePrograms(Kind::extension, extensions);
  for (ProgramSpec& spec : specs) {
    if (spec.name != name) spec.name = fmt::format("{}-{}", name, spec.name);
    spec.package = folder;
    // It may take only the hooks that the user was shown.
    if (!spec.hooks) spec.hooks.emplace();
  }
  return specs;
}

Json Package::toJson() const {
  return {{"name", name}, {"description", description}, {"source", source},
          {"ref", ref},   {"commit", commit},           {"extensions", extensions}};
}

std::vector<std::string> PackageStore::names() const {
  std::vector<std::string> found;
  for (const Path& entry : entriesOf(folder_)) {
    std::error_code unknown;
    const std::string name = entry.filename();
    if (isPackageName(name) && (exists(recordOf(name), unknown) || unknown)) found.push_back(name);
  }
  std::sort(found.begin(), found.end());
  return found;
}

Package PackageStore::load(const std::string& name) const {
  try {
    const Json record = Json::parse(readFileIfPresent(recordOf(name)).value_or(""));
    const JsonReader input(record);
    requireKnownFormat(input);
    const std::string& commit = input["commit"].text();
    if (!isPackageName(commit)) input["commit"].reject("must be a commit");
    return {name,
            input["description"].text(),
            input["source"].text(),
            input["ref"].text(),
            commit,
            checkedExtensions(input["extensions"]),
            folder_ / name / commit};
  } catch (const Failure& failure) {
    throw Failure(Fault::ioError,
                  fmt::format("The package {} cannot be used. {}: {} Run `lockstep remove {}`, and "
                              "install it again.",
                              name, recordOf(name).string(), failure.what(), name));
  }
}

Path PackageStore::makeScratch() const {
  Path scratch = folder_ / (".fetch-" + randomHex(6));
  makePrivateFolders(scratch);
  return scratch;
}

void PackageStore::add(const Package& package) const {
  const Path home = folder_ / package.name;
  const Path pinned = home / package.commit;
  makePrivateFolders(home);
  syncTree(package.folder);
  sandbox::removeTree(pinned);
  std::filesystem::rename(package.folder, pinned);
  writePrivateFile(recordOf(package.name),
                   package.toJson().set("format", packageFormat).dumpIndented(),
                   Durability::synced);
  for (const Path& entry : entriesOf(home)) {
    if (entry != pinned && entry != recordOf(package.name)) sandbox::removeTree(entry);
  }
}

void PackageStore::remove(const std::string& name) const {
  const std::vector<std::string> known = names();
  if (std::find(known.begin(), known.end(), name) == known.end()) {
    throw Failure(Fault::notFound,
                  fmt::format("There is no package \"{}\". {}", plainLine(name, 80),
                              known.empty() ? "None is installed."
                                            : "Installed: " + join(known, ", ") + "."));
  }
  std::filesystem::remove(recordOf(name));
  sandbox::removeTree(folder_ / name);
}

}  // namespace lockstep::extensions
