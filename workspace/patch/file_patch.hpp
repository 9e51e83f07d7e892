#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/failure.hpp"

namespace lockstep::workspace {

struct Replacement {
  std::string oldText;
  std::string newText;
  /// Every occurrence, rather than the only one.
  bool all = false;
};

/// One `@@` section of the envelope.
struct Chunk {
  struct Line {
    /// ' ', '-' or '+'.
    char mark = ' ';
    std::string text;
  };

  std::optional<std::string> anchor;
  std::vector<Line> lines;
  bool atEnd = false;
};

/// What a patch of either form does to one file.
struct FilePatch {
  struct Keep {};
  struct Delete {};
  struct Whole {
    std::string text;
  };

  std::string path;
  std::variant<Keep, Delete, Whole, std::vector<Replacement>, std::vector<Chunk>> change;
  std::optional<std::string> moveTo;
};

/// Lines of a file, the first of which is `line`, counted from 1.
struct Excerpt {
  size_t line = 0;
  std::string text;
};

/// `noMatch` with the nearest lines, or `ambiguous` with the candidates.
class MatchFailure : public Failure {
 public:
  MatchFailure(Fault fault, const std::string& message, std::vector<Excerpt> places)
      : Failure(fault, message),
        places_(std::make_shared<const std::vector<Excerpt>>(std::move(places))) {}

  const std::vector<Excerpt>& places() const { return *places_; }

 private:
  // Shared, so that copying the exception cannot throw.
  std::shared_ptr<const std::vector<Excerpt>> places_;
};

/// Parses the `*** Begin Patch` envelope. Throws `invalidArguments`, naming the line.
std::vector<FilePatch> parseEnvelope(std::string_view patch);
/// The paths that it names, as far as it can be parsed.
std::vector<std::string> pathsInEnvelope(std::string_view patch);

// Each of these gives the file's new bytes. Matching ignores the BOM and line endings, new lines
// take their neighbour's ending, and bytes outside the change stay as they are.

std::string applyReplacements(std::string bytes, const std::vector<Replacement>& replacements,
                              std::string_view name);
std::string applyChunks(std::string_view bytes, const std::vector<Chunk>& chunks,
                        std::string_view name);
/// Text that has CRLFs of its own keeps the endings that it has.
std::string applyWhole(std::string_view bytes, std::string_view text);

}  // namespace lockstep::workspace
