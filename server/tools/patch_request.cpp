#include "server/tools/patch_request.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace lockstep::tools {
namespace {

using workspace::FilePatch;

constexpr size_t shortestDigest = 12;
constexpr size_t wholeDigest = 64;

FilePatch decodeFilePatch(const JsonReader& entry) {
  FilePatch patch{.path = entry["path"].text(), .moveTo = entry["moveTo"].optionalText()};
  if (patch.moveTo && patch.moveTo->empty()) patch.moveTo.reset();
  std::vector<workspace::Replacement> replacements;
  for (const JsonReader& edit : entry["edits"].optionalItems()) {
    replacements.push_back({edit["old"].text(), edit["new"].text(), edit["all"].booleanOr(false)});
  }
  const bool deletes = entry["delete"].booleanOr(false);
  const int kinds =
      (replacements.empty() ? 0 : 1) + (entry["content"].present() ? 1 : 0) + (deletes ? 1 : 0);
  if (kinds > 1 || (kinds == 0 && !patch.moveTo) || (deletes && patch.moveTo)) {
    entry.reject("needs exactly one of `edits`, `content` and `delete`, or `moveTo` alone");
  }
  if (deletes) {
    patch.change = FilePatch::Delete();
  } else if (entry["content"].present()) {
    patch.change = FilePatch::Whole{entry["content"].text()};
  } else if (!replacements.empty()) {
    patch.change = std::move(replacements);
  }
  return patch;
}

}  // namespace

PatchRequest::PatchRequest(const Json& arguments, const edits::Files& files) {
  const JsonReader input(arguments);
  const std::vector<JsonReader> entries = input["files"].optionalItems();
  const std::string envelope = input["patch"].optionalText().value_or("");
  if (entries.empty() == envelope.empty()) {
    throw Failure(Fault::invalidArguments,
                  "Give either `files`, with at least one entry, or `patch` and `digests`.");
  }
  for (const JsonReader& entry : entries) {
    add(decodeFilePatch(entry), files);
    if (!entry.json().contains("digest")) {
      entry["digest"].reject("is required: the one from read_file, or null for a new file");
    }
    claim(operations.back().file, entry["digest"]);
  }
  if (!envelope.empty()) {
    for (FilePatch& patch : workspace::parseEnvelope(envelope)) add(std::move(patch), files);
  }
  for (const auto& [spelled, digest] : input["digests"].optionalMembers()) {
    const Path real = files.roots().resolve(spelled).absolute();
    for (size_t index = 0; index < named.size(); ++index) {
      if (named[index].target.value_or(named[index].path).absolute() == real) claim(index, digest);
    }
  }
}

void PatchRequest::add(FilePatch patch, const edits::Files& files) {
  const workspace::RootedPath path = files.resolve(patch.path);
  const bool deletes = std::holds_alternative<FilePatch::Delete>(patch.change);
  const workspace::RootedPath itself =
      deletes || patch.moveTo ? files.resolve(patch.path, workspace::LastLink::keep) : path;
  Operation operation{.file = indexOf(itself)};
  if (itself.absolute() != path.absolute()) {
    if (!deletes) {
      throw Failure(Fault::unsupported,
                    fmt::format("{} is a symbolic link to {}. Move it with a command.", itself.name,
                                path.name));
    }
    named[operation.file].target = path;
  }
  if (patch.moveTo) {
    const size_t destination = indexOf(files.resolve(*patch.moveTo));
    if (destination != operation.file) operation.destination = destination;
  }
  if (patch.path.ends_with('/') || patch.moveTo.value_or("").ends_with('/')) {
    throw Failure(Fault::invalidArguments,
                  "A path that ends in a slash is a folder's. Give the file's whole path; its "
                  "folders are made as needed.");
  }
  operation.patch = std::move(patch);
  operations.push_back(std::move(operation));
}

size_t PatchRequest::indexOf(const workspace::RootedPath& path) {
  const auto known = std::find_if(named.begin(), named.end(),
                                  [&](const File& file) { return file.path.name == path.name; });
  if (known != named.end()) return static_cast<size_t>(known - named.begin());
  named.push_back({path});
  return named.size() - 1;
}

void PatchRequest::claim(size_t file, const JsonReader& digest) {
  File& claimed = named[file];
  if (!digest.present()) {
    // After an earlier entry has deleted or moved the file, null is the truth.
    claimed.isNew = !claimed.digest;
    return;
  }
  const std::string digits = asciiLower(digest.text());
  if (digits.size() < shortestDigest || digits.size() > wholeDigest ||
      digits.find_first_not_of("0123456789abcdef") != std::string::npos) {
    digest.reject(
        "must be the file's digest from read_file or at least its first 12 digits, or null for a "
        "new file");
  }
  const std::string earlier = claimed.digest.value_or("");
  if (claimed.isNew || (!digits.starts_with(earlier) && !earlier.starts_with(digits))) {
    digest.reject(
        fmt::format("differs from an earlier one for {}. Put all of a file's edits in "
                    "one entry",
                    claimed.path.name));
  }
  if (digits.size() > earlier.size()) claimed.digest = digits;
}

}  // namespace lockstep::tools
