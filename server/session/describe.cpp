#include "server/session/describe.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace lockstep::session {
namespace {

constexpr size_t describedLineBytes = 160;

std::string counted(size_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

}  // namespace

std::string textOf(const Json& value) {
  if (!value.contains("$blob")) return value.text();
  return fmt::format("[{} bytes, kept beside the log as {}]", value["size"].integer(),
                     value["$blob"].text());
}

std::vector<std::string> pathsOfCall(const Json& arguments) {
  std::vector<std::string> paths;
  if (arguments["path"].isString()) paths.push_back(arguments["path"].text());
  for (const Json& file : arguments["files"].items()) paths.push_back(file["path"].text());
  for (const std::string_view line : split(arguments["patch"].text(), '\n')) {
    constexpr std::string_view marker = " File: ";
    const size_t at = line.starts_with("*** ") ? line.find(marker) : std::string_view::npos;
    if (at != std::string_view::npos) paths.emplace_back(trim(line.substr(at + marker.size())));
  }
  return paths;
}

std::string describeCall(const std::string& name, const Json& arguments) {
  const std::string paths = join(pathsOfCall(arguments), ", ");
  std::string text = fmt::format("{} {}", name, arguments.dump());
  if (name == "read_file") text = "Read " + paths;
  if (name == "apply_patch") text = "Edit " + paths;
  if (name == "list_files") text = fmt::format("List files {} {}", paths, arguments["glob"].text());
  if (name == "search") text = "Search for " + arguments["pattern"].text();
  if (name == "diagnostics") text = "Check diagnostics " + paths;
  if (name == "run_command" && arguments.contains("command")) {
    text = "Run " + textOf(arguments["command"]);
  }
  return firstLine(text, describedLineBytes);
}

std::string describeResult(const Json& result) {
  if (!result["ok"].boolean()) {
    return fmt::format("{}: {}", result["error"]["code"].text(),
                       firstLine(textOf(result["error"]["message"]), 2 * describedLineBytes));
  }
  if (result["outcome"] == "exited") return fmt::format("exit {}", result["exitCode"].integer());
  if (result.contains("outcome")) return result["outcome"].text();
  if (result.contains("totalLines")) {
    return counted(static_cast<size_t>(result["totalLines"].integer()), "line", "lines") +
           (result["dirty"].boolean() ? ", with unsaved changes" : "");
  }
  if (result.contains("matches"))
    return counted(result["matches"].items().size(), "match", "matches");
  if (result.contains("files") && !result.contains("content"))
    return counted(result["files"].items().size(), "file", "files");
  return "done";
}

bool isFailedResult(const Json& result) {
  return !result["ok"].boolean() || result["exitCode"].integer() != 0 ||
         (result.contains("outcome") && result["outcome"] != "exited" &&
          result["outcome"] != "running");
}

std::string describeQuestion(const Json& data) {
  std::string text = textOf(data["title"]);
  // A title may be shortened, and what is approved must be seen whole.
  const std::string command = textOf(data["command"]);
  if (text.find(command) == std::string::npos) text += "\n$ " + command;
  if (data.contains("permissions")) text += "\nPermissions: " + data["permissions"].dump();
  if (data.contains("reason")) text += "\n" + textOf(data["reason"]);
  return text;
}

}  // namespace lockstep::session
