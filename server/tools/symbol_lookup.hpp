#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "server/call/tool.hpp"
#include "server/tools/closed_files.hpp"
#include "server/tools/source_text.hpp"
#include "server/tools/symbol_name.hpp"

namespace lockstep::tools {

/// The arguments of `find_symbol` and `rename_symbol`.
struct SymbolArguments {
  std::string symbol;
  std::optional<std::string> path;
  /// From 1.
  std::optional<size_t> line;
  std::string what;
  std::string newName;

  void fields(auto& f) {
    f("symbol", symbol);
    f("path", path);
    f("line", line);
    f("what", what);
    f("newName", newName);
  }
};

/// Whether the editor has a language server now, and relays this question to it.
bool hasLanguageServers(view::View& view, editor::LanguageServers::Question question);

/// Turns the name that a model gives into positions, and asks the editor's language servers about
/// them. It serves one call.
class SymbolLookup {
 public:
  using Question = editor::LanguageServers::Question;

  /// A place where the name stands.
  struct Spot {
    workspace::RootedPath path;
    workspace::Position position;
    /// The language server lists it as a declaration.
    bool declares = false;
  };

  /// Throws `unsupported` unless the editor relays the question. `shown` must outlive it.
  SymbolLookup(const call::Call& call, Question question, ShownFiles& shown);

  const SymbolName& name() const { return name_; }
  /// One spot for each different symbol that the arguments may mean. Throws `notFound` for none.
  /// The language servers are first shown the closed files that hold the name.
  Task<std::vector<Spot>> find();
  /// Shows them the closed files in which they place the symbol, since it may have gone from those.
  Task<> showPlacesOf(Spot spot);
  /// Whether a limit kept some closed files from being shown.
  bool leftFilesOut() const { return leftFilesOut_; }
  Task<std::vector<editor::Location>> locations(Question question, Spot spot);
  Task<std::vector<editor::FileEdits>> proposeRename(Spot spot, std::string newName);
  Task<SourceText> read(workspace::RootedPath path);

 private:
  template <typename Answer>
  Task<Answer> withinTime(Task<Answer> asking);
  std::string uriOf(const workspace::RootedPath& path) const;
  Task<> show(std::set<std::string> names);
  Task<> showEach(std::vector<ClosedFile>& waiting, std::stop_token stop);
  Task<std::vector<Spot>> declarations(std::optional<workspace::RootedPath> file);
  Task<std::vector<Spot>> occurrences(workspace::RootedPath file);
  Task<std::vector<Spot>> distinct(std::vector<Spot> spots);

  const call::Call& call_;
  SymbolArguments arguments_;
  SymbolName name_;
  editor::LanguageServers* servers_;
  async::Deadline deadline_;
  ShownFiles& shown_;
  async::Deadline showingDeadline_;
  bool leftFilesOut_ = false;
};

}  // namespace lockstep::tools
