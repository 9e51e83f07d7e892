#include <fmt/format.h>

#include "base/async/loop.hpp"
#include "base/text.hpp"
#include "server/edits/excerpt.hpp"
#include "server/media/image.hpp"
#include "server/tools/near_names.hpp"
#include "server/tools/presenting.hpp"
#include "server/tools/read_only_tool.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::tools {
namespace {

constexpr size_t defaultPageLines = 2000;
constexpr size_t defaultPageBytes = size_t{96} << 10;
/// For a caller that names its own `limit`.
constexpr size_t largestPageBytes = size_t{240} << 10;
/// A longer line is hardly written by hand, so a model gets only its start.
constexpr size_t longestWholeLine = 4000;
constexpr size_t shortenedLineBytes = 1000;

constexpr const char* readFileDescription =
    "Read a text file as the user sees it now, with any unsaved changes in their editor. Each line "
    "comes after its number and a tab, which are not part of the file. It also reads whatever a "
    "command could, such as a library's source, and shows PNG, JPEG, GIF and WebP images.";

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
        "Bytes that are not UTF-8 were replaced. Quote the text as it is shown: an "
        "edit keeps the bytes that it does not change.");
  }
  if (page.shortened) {
    notes.emplace_back(
        "Long lines are cut. Use search, or for one of them whole, its `offset` and `limit` 1.");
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

std::string numberedLine(size_t number, std::string_view line) {
  return fmt::format("{}\t{}\n", number, workspace::withoutEnding(line));
}

edits::Excerpt::Shortener lineShortener(secrets::Redactor redactor) {
  return [redactor = std::move(redactor)](std::string_view whole) -> std::optional<std::string> {
    const std::string_view line = workspace::withoutEnding(whole);
    if (line.size() <= longestWholeLine) return std::nullopt;
    // A secret that is cut in two could not be recognised later.
    const std::string redacted = redactor.redacted(std::string(line));
    const std::string_view start = utf8Prefix(redacted, shortenedLineBytes);
    return fmt::format("{}[… {} more bytes]\n", start, redacted.size() - start.size());
  };
}

/// A page that fits `resultBytes` once its lines are numbered.
edits::Excerpt pageOf(const workspace::FileState& state, const ReadArguments& arguments,
                      size_t resultBytes, const edits::Excerpt::Shortener& shorten) {
  const size_t mostBytes =
      std::min(arguments.limit ? largestPageBytes : defaultPageBytes, resultBytes);
  edits::Excerpt page(state, arguments.offset, arguments.limit.value_or(defaultPageLines),
                      mostBytes, shorten);
  size_t lines = 0;
  size_t bytes = 0;
  for (const std::string_view line : workspace::splitLines(page.text)) {
    bytes += numberedLine(arguments.offset + lines, line).size();
    if (bytes > resultBytes && lines > 0)
      return {state, arguments.offset, lines, mostBytes, shorten};
    ++lines;
  }
  return page;
}

class ReadFile final : public ReadOnlyTool<ReadArguments> {
 public:
  ReadFile()
      : ReadOnlyTool(events::CallKind::read, "Read", "read_file", readFileDescription,
                     readFileSchema) {}

  std::string titleOf(const ReadArguments& arguments) const override {
    return "Read " + arguments.path.value_or("");
  }

  void present(const Json& arguments, call::ResultText& text) const override {
    const Json content = text.take("content");
    const size_t first = events::decode<ReadArguments>(arguments).offset;
    size_t number = first;
    for (const std::string_view line : workspace::splitLines(content.text())) {
      text.add(numberedLine(number++, line));
    }
    const Json total = text.take("totalLines");
    if (const Json next = text.take("nextOffset"); !next.isNull()) {
      text.remark(fmt::format("The file has {} lines. Go on with offset {}.", total.integer(),
                              next.integer()));
    } else if (total == 0) {
      text.remark("The file is empty.");
    } else if (!total.isNull() && number == first) {
      text.remark(fmt::format("The file has {} lines.", total.integer()));
    }
    if (text.take("dirty").boolean()) text.remark("It has unsaved changes, which are shown.");
    for (const char* name : {"digest", "source", "version", "truncated", "conflict"}) {
      text.take(name);
    }
  }

  std::string summarise(const Json& result) const override {
    if (std::optional<std::string> image = summariseImage(result)) return *image;
    return counted(result["totalLines"], "line", "lines") +
           (result["dirty"].boolean() ? ", with unsaved changes" : "");
  }

  Task<call::Result> look(const call::Call& call, const ReadArguments& arguments,
                          std::optional<Place> path) const override {
    if (!path) throw Failure(Fault::invalidArguments, "`path` is required.");
    edits::Files& files = call.view.files;
    const workspace::FileState state = co_await files.reader.state(*path, call.stop);
    if (path->outside && !state.content) {
      throw Failure(Fault::notFound, fmt::format("{} does not exist.", path->name));
    }
    if (!state.content) co_await failIfMisspelt(call, state.path);
    if (!path->outside) files.versions.add(state.path, edits::requireContent(state));
    try {
      if (media::isImage(edits::requireContent(state).bytes()))
        co_return co_await readImage(state, call.stop);
      edits::Excerpt::Shortener shorten;
      if (call.fromModel && arguments.limit != size_t{1}) {
        shorten = lineShortener(call.view.services.redactor);
      }
      edits::Excerpt page = co_await async::offload(
          [&] { return pageOf(state, arguments, call.resultBytes, shorten); });
      // The cut may have left the start of a secret, which could not be recognised later.
      if (page.lineCut) page.text.resize(call.view.services.redactor.settledLength(page.text));
      Json result = edits::describeState(state);
      result.set("totalLines", page.totalLines)
          .set("truncated", page.nextLine != 0 || page.lineCut || page.shortened);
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
