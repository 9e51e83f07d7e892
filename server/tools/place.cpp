#include "server/tools/place.hpp"

#include <fmt/format.h>

#include "server/commands/jobs.hpp"
#include "server/view/view.hpp"

namespace lockstep::tools {
namespace {

Task<bool> isOutputFile(call::SessionContext& session, Path path) {
  const Path owner = path.parent_path().parent_path();
  if (path.parent_path() != commands::OutputFile::folderIn(owner)) co_return false;
  if (owner == session.folder()) co_return true;
  if (owner.parent_path() != session.folder().parent_path()) co_return false;
  // A fork was told of files that its original keeps.
  bool told = false;
  const auto look = [&](const events::Event& event) {
    const auto finished = events::decode<events::ToolFinished>(event.data);
    told = told || finished.result["outputFile"].text() == path.native();
  };
  const std::vector<std::string> types = events::typesOf<events::ToolFinished>();
  co_await session.replay(types, look);
  co_return told;
}

}  // namespace

Task<Place> findPlace(const call::Call& call, std::string path) {
  const edits::Locator& locator = call.view.files.locator;
  const Path plain = Path(path).lexically_normal();
  const bool isOutput = co_await isOutputFile(call.session, plain);
  if (isOutput && path.find('\0') == std::string::npos) {
    co_return Place{{workspace::realPath(plain.parent_path()), plain.filename(), plain}, true};
  }

  std::string refusal;
  try {
    if (!path.starts_with("~/")) co_return Place{locator.resolve(path)};
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::outsideWorkspace || locator.roots().paths().empty()) throw;
    refusal = failure.what();
  }

  const Path spelled =
      refusal.empty() ? call.view.services.paths.home / path.substr(2) : call.view.root() / path;
  if (refusal.empty() && locator.roots().locate(workspace::realPath(spelled))) {
    co_return Place{locator.resolve(spelled.native())};
  }
  std::optional<commands::ReadablePlace> found =
      co_await call.view.commands.jobs().findReadable(call.session, spelled, call.stop);
  if (!found) {
    throw Failure(Fault::outsideWorkspace,
                  fmt::format("{} Commands are not shown it either; one can ask for it with "
                              "`permissions.read`.",
                              refusal.empty() ? path + " is outside the workspace." : refusal));
  }
  const Path seen = found->path.name;
  if (locator.roots().locate(seen)) co_return Place{locator.resolve(seen.native())};
  if (locator.sensitive().covers(seen.relative_path().native()) ||
      locator.sensitive().covers(plain.relative_path().native())) {
    throw Failure(Fault::sensitivePath,
                  fmt::format("{} may hold secrets, so the file tools do not read it. Ask the user "
                              "for what you need from it.",
                              path));
  }
  co_return Place{std::move(found->path), true, std::move(found->hidden)};
}

}  // namespace lockstep::tools
