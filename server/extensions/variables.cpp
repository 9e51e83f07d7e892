#include "server/extensions/variables.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "server/edits/files.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::extensions {
namespace {

std::optional<std::string> editorVariable(std::string_view name, const Services& services) {
  if (name == "userHome") return services.paths.home.string();
  if (name == "pathSeparator" || name == "/") return "/";
  if (name == "workspaceFolder" || name == "workspaceRoot" || name == "workspaceFolderBasename") {
    const std::vector<Path>& roots = services.files.roots().paths();
    if (roots.empty()) {
      throw Failure(Fault::notFound,
                    fmt::format("Its settings use ${{{}}}, and no folder is open.", name));
    }
    return (name.ends_with("Basename") ? roots.front().filename() : roots.front()).string();
  }
  for (const std::string_view kind : {"input:", "command:", "config:", "workspaceFolder:"}) {
    if (!name.starts_with(kind)) continue;
    throw Failure(Fault::unsupported,
                  fmt::format("Its settings use ${{{}}}, which only another editor can fill in. "
                              "Put the value in an environment variable, and write ${{NAME}}.",
                              firstLine(name, 80)));
  }
  return std::nullopt;
}

std::optional<std::string> variableOfEnvironment(std::string_view written, const Services& services,
                                                 secrets::Redactor* secrets) {
  constexpr std::string_view nameLetters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  constexpr std::string_view prefix = "env:";
  constexpr std::string_view orElse = ":-";
  if (written.starts_with(prefix)) written.remove_prefix(prefix.size());
  const std::string name(written.substr(0, written.find_first_not_of(nameLetters)));
  const std::string_view rest = written.substr(name.size());
  if (name.empty() || (!rest.empty() && !rest.starts_with(orElse))) return std::nullopt;

  if (std::ranges::find(services.keyVariables, name) != services.keyVariables.end()) {
    throw Failure(Fault::denied, fmt::format("${{{}}} is a provider's key, and keys reach only "
                                             "their provider. Give it a key of its own.",
                                             name));
  }
  if (std::optional<std::string> value = environmentVariable(name)) {
    if (secrets != nullptr && !value->starts_with('/')) secrets->add(*value);
    return value;
  }
  if (!rest.empty()) return std::string(rest.substr(orElse.size()));
  throw Failure(
      Fault::notFound,
      fmt::format("Its settings use ${{{}}}, which is not set where Lockstep runs.", name));
}

}  // namespace

void fillInVariables(std::string& text, const Services& services, secrets::Redactor* secrets) {
  for (size_t at = text.find("${"); at != std::string::npos; at = text.find("${", at)) {
    const size_t end = text.find_first_of("{}", at + 2);
    std::optional<std::string> value;
    if (end != std::string::npos && text[end] == '}') {
      const std::string written = text.substr(at + 2, end - at - 2);
      value = editorVariable(written, services);
      if (!value) value = variableOfEnvironment(written, services, secrets);
    }
    if (value) text.replace(at, end + 1 - at, *value);
    at += value ? value->size() : 2;
  }
}

ProgramSpec withVariables(ProgramSpec spec, const Services& services, secrets::Redactor& secrets) {
  const auto prepare = [&](std::string& text, secrets::Redactor* into) {
    if (spec.expandsVariables) fillInVariables(text, services, into);
    if (services.redactor.keysOnly().redacted(text) == text) return;
    throw Failure(Fault::denied,
                  "Its settings hold a provider's key, and keys reach only their provider. Give it "
                  "a key of its own.");
  };
  for (std::string& word : spec.argv) {
    prepare(word, nullptr);
    if (spec.expandsVariables && word.starts_with("~/"))
      word = services.paths.home / word.substr(2);
  }
  prepare(spec.cwd, nullptr);
  prepare(spec.url, &secrets);
  for (auto& [name, value] : spec.env) prepare(value, &secrets);
  for (auto& [name, value] : spec.headers) prepare(value, &secrets);
  return spec;
}

}  // namespace lockstep::extensions
