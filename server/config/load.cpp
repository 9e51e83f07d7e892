#include "server/config/load.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/config/amend.hpp"
#include "server/config/caps.hpp"
#include "server/config/decode.hpp"
#include "server/config/lent.hpp"
#include "server/config/mcp_file.hpp"
#include "server/config/schema.hpp"
#include "server/config/trust.hpp"

namespace lockstep::config {
namespace {

constexpr uintmax_t maxSettingsBytes = uintmax_t{1} << 20;

/// Editors write null for an option that is not set.
void dropUnsetOptions(Json& options) {
  if (!options.isObject()) return;
  for (Json::Member& member : options.editMembers()) {
    if (member.key != "extraBody" && member.key != "options") dropUnsetOptions(member.value);
  }
  std::erase_if(options.editMembers(),
                [](const Json::Member& member) { return member.value.isNull(); });
}

/// Such an entry starts afresh, so that one program never inherits another's tokens or grants.
bool redefinesProgram(const std::string& section, const Json& entry) {
  if (section == "targets.") return entry.contains("via") || entry["kubernetes"].contains("image");
  return (section == "mcpServers." || section == "extensions.") &&
         (entry.contains("command") || entry.contains("url"));
}

/// With one spelling, a later file can undo either.
void respellDisabled(Json& layer) {
  for (const std::string_view section : {"mcpServers", "extensions"}) {
    if (!layer.contains(section)) continue;
    for (auto& [name, entry] : layer.edit(section).editMembers()) {
      if (!entry.contains("disabled")) continue;
      entry.set("enabled", !entry["disabled"].boolean() && entry["enabled"].boolean(true));
      entry.erase("disabled");
    }
  }
}

std::optional<std::string> readSettingsFile(const Path& file) {
  std::error_code missing;
  if (std::filesystem::file_size(file, missing) > maxSettingsBytes && !missing) {
    throw Failure(Fault::tooLarge, file.string() + " is over 1 MiB, the limit for settings");
  }
  return readFileIfPresent(file);
}

class Layers {
 public:
  Settings settings;

  std::optional<std::string> read(const Path& file) {
    try {
      return readSettingsFile(file);
    } catch (const Failure& failure) {
      settings.errors.push_back(fmt::format("{}.", failure.what()));
      return std::nullopt;
    }
  }

  /// Null if the text is blank or broken.
  Json parse(std::string_view text, const std::string& origin) {
    if (text.starts_with(utf8Bom)) text.remove_prefix(utf8Bom.size());
    if (holdsNoSettings(text)) return nullptr;
    try {
      return checked(Json::parse(text, Json::Dialect::relaxed), origin);
    } catch (const Failure& failure) {
      settings.errors.push_back(fmt::format("{} is not valid JSON: {}.", origin, failure.what()));
      return nullptr;
    }
  }

  /// Null if a value is wrong: half of a layer could be looser than all or none of it.
  Json checked(Json layer, const std::string& origin) {
    const size_t errorsBefore = settings.errors.size();
    for (const protocol::SchemaIssue& issue : checkSettings(layer)) {
      if (issue.unknownMember && matchesWildcard("providers.*.apiKey", issue.place)) {
        settings.warnings.push_back(
            fmt::format("{}: `{}` is not used, since keys are not kept in the settings. Remove it, "
                        "and run `lockstep login PROVIDER`, or set `apiKeyEnv` or `apiKeyCommand`.",
                        origin, issue.place));
        continue;
      }
      (issue.unknownMember ? settings.warnings : settings.errors)
          .push_back(fmt::format("{}: {}", origin, issue.message));
    }
    return settings.errors.size() == errorsBefore ? std::move(layer) : Json();
  }

  void apply(Json layer, const std::string& origin) {
    respellDisabled(layer);
    merge(settings.values, layer, {}, origin);
  }

 private:
  void merge(Json& into, const Json& layer, const std::string& prefix, const std::string& origin) {
    for (const auto& [name, value] : layer.members()) {
      const std::string key = prefix + name;
      Json& target = into.edit(name);
      if (value.isObject()) {
        if (redefinesProgram(prefix, value)) target = nullptr;
        target.editMembers();
        merge(target, value, key + ".", origin);
      } else if (key == "rules" || key == "sandbox.sensitive") {
        // These add up, so that a later file cannot lift an earlier one's protection.
        for (const Json& item : value.items()) target.push(item);
        std::string& origins = settings.origins[key];
        origins += origins.empty() ? origin : ", " + origin;
      } else {
        target = value;
        settings.origins[key] = origin;
      }
    }
  }
};

/// A draft obeys the project's file as the user has it saved now, not its own copy, which may be
/// older or hold unsaved text.
Path fileInForce(const Paths& paths, const Path& root, const Path& file) {
  if (paths.draft.empty()) return file;
  std::error_code error;
  const Path realRoot = std::filesystem::canonical(realRootLink(paths.draft), error);
  if (error) return file;
  Path real = realRoot / file.lexically_relative(root);
  // From there, a link that leaves the root would lead nowhere.
  if (is_symlink(real, error) || is_symlink(real.parent_path(), error)) return file;
  return real;
}

/// Says whether the project has such a file.
bool applyMcpFile(Layers& layers, const Paths& paths, const Path& root) {
  const Path file = projectMcpFile(root);
  std::vector<std::string>& warnings = layers.settings.warnings;
  const std::optional<std::string> bytes = readMcpFile(fileInForce(paths, root, file), warnings);
  if (!bytes) return false;
  if (isMcpFileTrusted(paths, root, *bytes)) {
    layers.apply(parseMcpFile(*bytes, file, warnings), file);
  } else {
    warnings.push_back(
        fmt::format("{} is not trusted, so its MCP servers are not started. Read "
                    "it, then run `lockstep trust` in that folder.",
                    file.string()));
  }
  return true;
}

/// An entry that only adds to one of `.mcp.json` is no error while that one is left out.
void dropOrphanedServers(Json& layer, const Json& current) {
  if (!layer.contains("mcpServers")) return;
  std::erase_if(layer.edit("mcpServers").editMembers(), [&](const Json::Member& entry) {
    return !redefinesProgram("mcpServers.", entry.value) &&
           !current["mcpServers"].contains(entry.key);
  });
}

void applyProjectLayer(Layers& layers, const Paths& paths, const Path& root) {
  const bool hasMcpFile = applyMcpFile(layers, paths, root);
  const Path file = projectSettingsFile(root);
  const std::optional<std::string> bytes = layers.read(fileInForce(paths, root, file));
  if (!bytes) return;
  Json layer = layers.parse(*bytes, file);
  if (!isTrusted(paths, root, *bytes)) {
    std::vector<std::string> ignored;
    layer = tighteningPart(layer, layers.settings.values, ignored);
    if (!ignored.empty()) {
      layers.settings.warnings.push_back(
          fmt::format("{} is not trusted, so it can only tighten the settings. Ignored: {}. Read "
                      "it, then run `lockstep trust` in that folder to apply all of it.",
                      file.string(), join(ignored, ", ")));
    }
  }
  if (hasMcpFile) dropOrphanedServers(layer, layers.settings.values);
  layers.apply(std::move(layer), file);
}

void applyLentLayer(Layers& layers, const Lent& lent) {
  const std::string origin(Lent::origin);
  if (lent.broken) {
    layers.settings.errors.push_back(
        fmt::format("There is an error in {}. Run `lockstep doctor` there.", origin));
    return;
  }
  // The providers are those that the user's machine has the keys to.
  layers.settings.values.erase("providers");
  layers.apply(layers.checked(lent.settings, origin), origin);
}

}  // namespace

Path realRootLink(const Path& draftFolder) { return draftFolder / "workspace"; }

std::vector<std::string> readSourceFiles(const Paths& paths, const Path& root) {
  std::vector<std::string> files;
  const auto add = [&](const Path& file) {
    std::optional<std::string> bytes;
    try {
      bytes = readSettingsFile(file);
    } catch (const Failure& failure) {
      bytes = failure.what();
    }
    files.push_back(bytes ? ":" + *bytes : "");
    return bytes.has_value();
  };
  add(paths.teamPolicy);
  add(paths.config / "config.json");
  if (const std::optional<Lent> lent = Lent::read()) {
    files.front() += lent->policy.dump();
    files.push_back(lent->broken ? "" : lent->settings.dump());
  }
  if (root.empty()) return files;
  const bool hasSettings = add(fileInForce(paths, root, projectSettingsFile(root)));
  // Only if need be: the trust file's name takes a hash, which would slow the start.
  if (add(fileInForce(paths, root, projectMcpFile(root))) || hasSettings)
    add(trustFile(paths, root));
  return files;
}

Settings loadSettings(const Paths& paths, const Path& root, const Json& editorOptions) {
  Layers layers;
  // First, so that a change made while they are loaded is seen as one later.
  layers.settings.sources = {
      .root = root, .editorOptions = editorOptions, .files = readSourceFiles(paths, root)};
  const Path userFile = paths.config / "config.json";
  if (const std::optional<std::string> bytes = layers.read(userFile)) {
    layers.apply(layers.parse(*bytes, userFile), userFile);
  }
  const std::optional<Lent> lent = Lent::read();
  if (lent) applyLentLayer(layers, *lent);
  if (!editorOptions.isNull() && editorOptions != Json::array()) {
    const std::string origin = "initializationOptions";
    Json options = editorOptions;
    dropUnsetOptions(options);
    layers.apply(layers.checked(std::move(options), origin), origin);
  }
  if (!root.empty()) applyProjectLayer(layers, paths, root);
  if (lent) layers.apply({{"keyProxy", true}}, std::string(Lent::origin));
  for (const protocol::SchemaIssue& issue : checkPrograms(layers.settings.values)) {
    const auto origin = layers.settings.origins.lower_bound(issue.place + ".");
    const bool known =
        origin != layers.settings.origins.end() && origin->first.starts_with(issue.place + ".");
    layers.settings.errors.push_back(known ? fmt::format("{}: {}", origin->second, issue.message)
                                           : issue.message);
  }
  applyTeamPolicy(layers.settings, paths.teamPolicy);
  decodeValues(layers.settings, paths, root);
  return std::move(layers.settings);
}

}  // namespace lockstep::config
