#include <fmt/core.h>

#include "base/async/loop.hpp"
#include "base/text.hpp"
#include "server/edits/excerpt.hpp"
#include "server/media/image.hpp"
#include "server/tools/looking_tool.hpp"

namespace lockstep::tools {
namespace {

constexpr size_t defaultPageLines = 2000;
constexpr size_t defaultPageBytes = size_t{96} << 10;
/// For a caller that names its own `limit`.
constexpr size_t largestPageBytes = size_t{240} << 10;

constexpr const char* readFileDescription =
    "Read a text file as the user sees it now, with any unsaved changes in their editor. Returns "
    "`content`, exactly as it is and without line numbers, and the `digest` of the whole file, "
    "which apply_patch needs. A long file comes in pages: if `truncated` is true, call again with "
    "`offset` set to `nextOffset`. It also shows PNG, JPEG, GIF and WebP images.";

constexpr std::string_view readFileSchema = R"({
  "type": "object",
  "properties": {
    "path": {"type": "string", "description": "Relative to the workspace root, or absolute."},
    "offset": {"type": "integer", "minimum": 1, "description": "The first line, counted from 1."},
    "limit": {"type": "integer", "minimum": 1, "description": "How many lines. Default 2000."}
  },
  "required": ["path"]
})";

std::vector<std::string> notesOn(const edits::Excerpt& page, size_t offset, bool conflict) {
  std::vector<std::string> notes;
  if (page.hasStrayBytes) {
    notes.emplace_back(
        "Bytes that are not UTF-8 were replaced in `content`. Quote the text as it is shown: an "
        "edit keeps the bytes that it does not change.");
  }
  if (page.lineCut) {
    notes.push_back(
        fmt::format("Line {} is too long to show whole. Use search or a command.", offset));
  }
  if (offset > std::max<size_t>(page.totalLines, 1)) {
    notes.emplace_back("`offset` is past the end of the file.");
  }
  if (conflict) notes.emplace_back("It cannot be patched until the user saves or reverts it.");
  return notes;
}

struct ReadArguments {
  std::optional<std::string> path;
  size_t offset = 1;
  std::optional<size_t> limit;

  void fields(auto& f) {
    f("path", path);
    f("offset", offset);
    f("limit", limit);
  }
};

Task<call::Result> readImage(const workspace::FileState& state, std::stop_token stop) {
  events::Content parts(1);
  parts[0] =
      co_await media::prepareImage(state.path.name, edits::requireContent(state).bytes(), stop);
  Json fields = edits::describeState(state);
  media::describeImage(parts[0], fields);
  co_return call::Result(std::move(fields), std::move(parts));
}

class ReadFile final : public LookingTool<ReadArguments> {
 public:
  ReadFile()
      : LookingTool(events::CallKind::read, "Read", "read_file", readFileDescription,
                    readFileSchema) {}

  std::string titleOf(const ReadArguments& arguments) const override {
    return "Read " + arguments.path.value_or("");
  }

  Task<call::Result> look(const call::Call& call, const ReadArguments& arguments,
                          std::optional<workspace::RootedPath> path) const override {
    if (!path) throw Failure(Fault::invalidArguments, "`path` is required.");
    edits::Files& files = call.view.files;
    const workspace::FileState state = co_await files.reader.state(*path, call.stop);
    files.versions.add(state.path, edits::requireContent(state));
    try {
      if (media::isImage(edits::requireContent(state).bytes()))
        co_return co_await readImage(state, call.stop);
      edits::Excerpt page = co_await async::offload([&] {
        return edits::Excerpt(state, arguments.offset, arguments.limit.value_or(defaultPageLines),
                              arguments.limit ? largestPageBytes : defaultPageBytes);
      });
      Json result = edits::describeState(state);
      result.set("totalLines", page.totalLines)
          .set("truncated", page.nextLine != 0 || page.lineCut);
      if (page.nextLine != 0) result.set("nextOffset", page.nextLine);
      const std::vector<std::string> notes = notesOn(page, arguments.offset, state.conflict);
      if (!notes.empty()) result.set("note", join(notes, " "));
      result.set("content", std::move(page.text));
      co_return result;
    } catch (const Failure& failure) {
      // Moving or deleting a file that is not text takes its digest too.
      throw call::DetailedFailure(failure.fault(), failure.what(), {{"digest", state.digest()}});
    }
  }
};

}  // namespace

std::shared_ptr<call::Tool> readFileTool() { return std::make_shared<ReadFile>(); }

}  // namespace lockstep::tools
