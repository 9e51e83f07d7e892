#pragma once

#include "server/editor/editor.hpp"

namespace lockstep::editor {

struct Location {
  /// As the editor spells it, so perhaps through a link.
  Path path;
  workspace::Range range;
};

struct Symbol {
  std::string name;
  /// Such as "function". This and `container` may be empty.
  std::string kind;
  std::string container;
  Location location;
};

/// What a rename would do to one file.
struct FileEdits {
  Path path;
  /// The buffer's when the language server was asked, if the file is open.
  std::optional<int64_t> version;
  std::vector<workspace::TextEdit> edits;
};

/// The language servers that an editor runs, which see its unsaved text. An `Editor` that can relay
/// questions to them implements this too. Each question throws `unsupported` with the editor's
/// reason if it has no answer, and `Cancelled` if stopped first.
class LanguageServers {
 public:
  enum class Question { symbols, definition, references, rename };

  LanguageServers() = default;
  LanguageServers(const LanguageServers&) = delete;
  LanguageServers& operator=(const LanguageServers&) = delete;
  virtual ~LanguageServers() = default;

  /// Null unless the editor relays this question.
  static LanguageServers* of(Editor* editor, Question question) {
    auto* servers = dynamic_cast<LanguageServers*>(editor);
    return servers != nullptr && servers->relays(question) ? servers : nullptr;
  }

  virtual bool relays(Question question) const = 0;
  /// Whether one is attached in this project now.
  virtual bool attached() const = 0;

  /// The workspace's symbols that match, or with `uri` that document's.
  virtual Task<std::vector<Symbol>> symbols(std::string query, std::optional<std::string> uri,
                                            std::stop_token stop) = 0;
  /// For `definition` and `references`.
  virtual Task<std::vector<Location>> locations(Question question, std::string uri,
                                                workspace::Position position,
                                                std::stop_token stop) = 0;
  /// Applies nothing.
  virtual Task<std::vector<FileEdits>> proposeRename(std::string uri, workspace::Position position,
                                                     std::string newName, std::stop_token stop) = 0;
};

}  // namespace lockstep::editor
