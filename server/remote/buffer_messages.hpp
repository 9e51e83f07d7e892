#pragma once

#include "protocol/json_reader.hpp"
#include "server/editor/editor.hpp"
#include "workspace/documents/document.hpp"

/// What a `BufferLender` and a `RemoteEditor` send each other.
namespace lockstep::remote {

Json encodeCounting(const workspace::Counting& counting);
workspace::Counting decodeCounting(const JsonReader& input);

/// How a buffer differs from what was last sent, which is empty at first.
Json encodeChange(const workspace::Document& sent, const workspace::Document& now);
void applyChange(workspace::Document& document, const JsonReader& change);

Json encodeEdit(const editor::EditRequest& request, bool withWholeTexts);
editor::EditRequest decodeEdit(const JsonReader& input);

Json encodeDiagnostics(const std::vector<editor::Diagnostic>& diagnostics);
std::vector<editor::Diagnostic> decodeDiagnostics(const JsonReader& input);

/// As a URI, since a path need not be UTF-8.
Json encodePath(const Path& path);
Path decodePath(const JsonReader& input);

}  // namespace lockstep::remote
