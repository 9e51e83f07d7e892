#include "server/tools/diagnostics.hpp"

#include <algorithm>

#include "base/async/sync.hpp"
#include "base/text.hpp"
#include "protocol/lsp_types.hpp"
#include "server/tools/presenting.hpp"
#include "server/tools/read_only_tool.hpp"

namespace lockstep::tools {
namespace {

constexpr std::chrono::milliseconds checkerPatience(1500);
constexpr std::chrono::milliseconds replyPatience(500);
constexpr size_t mostDiagnostics = 200;
constexpr size_t mostNewErrors = 20;
constexpr size_t diagnosticBytes = 2000;
constexpr int errorSeverity = 1;

constexpr const char* diagnosticsDescription =
    "Get the errors and warnings that the user's editor shows, from its language servers. They "
    "mostly cover open files, so an empty list does not prove that the project builds.";

constexpr std::string_view diagnosticsSchema = R"({
  "type": "object",
  "properties": {
    "path": {"type": "string", "description": "A file or folder. Default: the whole workspace."}
  }
})";

Json describeDiagnostic(const editor::Diagnostic& diagnostic, const std::string& name) {
  return {{"path", name},
          {"line", diagnostic.range.start.line + 1},
          {"severity", diagnostic.severity},
          {"message", utf8Prefix(diagnostic.message, diagnosticBytes)},
          {"range", protocol::encodeRange(diagnostic.range)}};
}

struct DiagnosticsArguments {
  std::optional<std::string> path;

  void fields(auto& f) { f("path", path); }
};

class Diagnostics final : public ReadOnlyTool<DiagnosticsArguments> {
 public:
  Diagnostics()
      : ReadOnlyTool(events::CallKind::read, "Get the diagnostics of", "diagnostics",
                     diagnosticsDescription, diagnosticsSchema) {}

  Task<bool> canWork(const call::SessionContext& /*session*/, view::View& view) const override {
    const editor::Editor* editor = view.files.buffers.editor;
    co_return editor != nullptr && editor->native();
  }

  std::string titleOf(const DiagnosticsArguments& arguments) const override {
    return "Check diagnostics " + arguments.path.value_or("");
  }

  void present(const Json& /*arguments*/, call::ResultText& text) const override {
    const Json found = text.take("diagnostics");
    presentDiagnostics(found, text);
    if (found == Json::array()) text.remark("The editor reports nothing.");
    if (text.take("truncated").boolean()) text.remark("There are more. Narrow it with `path`.");
  }

  Task<call::Result> look(const call::Call& call, const DiagnosticsArguments& /*arguments*/,
                          std::optional<Place> path) const override {
    co_return co_await list(call.view.files, std::move(path), call.stop);
  }

  static Task<Json> list(edits::Files& files, std::optional<Place> path, std::stop_token stop) {
    std::vector<editor::Diagnostic> found = co_await ask(files, path, stop);
    std::stable_sort(found.begin(), found.end(), [](const auto& left, const auto& right) {
      return left.severity < right.severity;
    });
    Json::Array shown;
    for (const editor::Diagnostic& diagnostic : found) {
      // A message can quote the file, so it is shown only where the file could be.
      const Path real = workspace::realPath(diagnostic.path);
      const std::optional<workspace::RootedPath> file = files.roots().locate(real);
      if (!file || files.locator.isSensitive(real) || (path && !isWithin(real, path->absolute())))
        continue;
      shown.push_back(describeDiagnostic(diagnostic, file->name));
    }
    const bool truncated = shown.size() > mostDiagnostics;
    if (truncated) shown.resize(mostDiagnostics);
    co_return Json{{"diagnostics", std::move(shown)}, {"truncated", truncated}};
  }

 private:
  static Task<std::vector<editor::Diagnostic>> ask(edits::Files& files,
                                                   const std::optional<Place>& path,
                                                   std::stop_token stop) {
    editor::Editor* editor = files.buffers.editor;
    if (editor == nullptr || !editor->native()) {
      throw Failure(Fault::unsupported,
                    "No editor that reports diagnostics is connected. Run the project's compiler "
                    "or linter with run_command instead.");
    }
    std::optional<std::string> uri;
    std::error_code ignored;
    if (path && !std::filesystem::is_directory(path->absolute(), ignored)) {
      const std::optional<workspace::Document> open = files.documents().find(path->absolute());
      uri = open ? open->uri : protocol::uriOfPath(path->absolute());
    }
    const async::Deadline deadline(stop, files.settings.editorTimeout);
    try {
      co_return co_await editor->diagnostics(uri, std::chrono::milliseconds(0), deadline.token());
    } catch (const std::runtime_error& error) {
      async::throwIfCancelled(stop);
      throw Failure(Fault::ioError, std::string("The editor gave no diagnostics: ") +
                                        (deadline.expired() ? "it did not answer." : error.what()));
    }
  }
};

}  // namespace

std::shared_ptr<call::Tool> diagnosticsTool() { return std::make_shared<Diagnostics>(); }

Task<std::string> describeDiagnostics(edits::Files& files, std::stop_token stop) {
  const std::optional<Place> everywhere;
  const Json found = co_await Diagnostics::list(files, everywhere, stop);
  call::ResultText text(Json{{"ok", true}});
  presentDiagnostics(found["diagnostics"], text);
  if (found["diagnostics"].items().empty()) text.remark("The editor reports nothing.");
  if (found["truncated"].boolean()) text.remark("There are more.");
  co_return std::move(text).finish();
}

Task<> ErrorWatch::before(const std::vector<edits::FileChange>& changes, std::stop_token stop) {
  editor::Editor* editor = files_.buffers.editor;
  if (editor == nullptr || !editor->native()) co_return;
  const async::Deadline deadline(stop, replyPatience);
  try {
    for (const edits::FileChange& change : changes) {
      const std::optional<workspace::Document> open =
          files_.documents().find(change.path.absolute());
      if (!open || !change.after) continue;
      const std::vector<editor::Diagnostic> found =
          co_await editor->diagnostics(open->uri, std::chrono::milliseconds(0), deadline.token());
      std::vector<std::string>& messages = known_[open->uri];
      for (const editor::Diagnostic& diagnostic : found) {
        if (diagnostic.severity == errorSeverity) messages.push_back(diagnostic.message);
      }
    }
  } catch (const std::runtime_error&) {
    known_.clear();
  }
}

Task<Json::Array> ErrorWatch::newErrors(std::stop_token stop) {
  Json::Array errors;
  editor::Editor* editor = files_.buffers.editor;
  if (known_.empty() || editor == nullptr) co_return errors;
  const auto waitUntil = std::chrono::steady_clock::now() + checkerPatience;
  const async::Deadline deadline(stop, checkerPatience + replyPatience);
  std::chrono::milliseconds wait = checkerPatience;
  try {
    for (auto& [uri, messages] : known_) {
      const std::vector<editor::Diagnostic> found =
          co_await editor->diagnostics(uri, wait, deadline.token());
      wait = std::chrono::ceil<std::chrono::milliseconds>(waitUntil -
                                                          std::chrono::steady_clock::now());
      const workspace::Document* open = files_.documents().findUri(uri);
      for (const editor::Diagnostic& diagnostic : found) {
        if (diagnostic.severity != errorSeverity || open == nullptr ||
            workspace::realPath(diagnostic.path) != open->path) {
          continue;
        }
        // By message alone, since the edit has moved lines.
        if (const auto old = std::find(messages.begin(), messages.end(), diagnostic.message);
            old != messages.end()) {
          messages.erase(old);
        } else if (errors.size() < mostNewErrors) {
          errors.push_back(describeDiagnostic(diagnostic, files_.roots().nameOf(open->path)));
        }
      }
    }
  } catch (const std::runtime_error&) {
    known_.clear();  // The patch stands whether or not the editor has more to say.
  }
  co_return errors;
}

}  // namespace lockstep::tools
