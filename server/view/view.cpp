#include "server/view/view.hpp"

#include "base/failure.hpp"
#include "server/commands/launcher.hpp"
#include "server/drafts/layer.hpp"

namespace lockstep::view {

View::View(Shared& shared, const std::vector<Path>& roots)
    : files(shared.settings, shared.paths, shared.store, roots),
      index(shared.paths, files.roots(), files.locator.sensitive(), shared.redactor,
            shared.watchers),
      review(shared.settings, shared.paths, files, index, shared.store, shared.watchers),
      services{shared.settings, shared.paths,        files,       index, review,
               shared.redactor, shared.keyVariables, shared.layer} {
  if (shared.layer != nullptr) shared.watchers.setUnderlay(shared.layer->underlay());
}

const Path& View::root() const {
  const std::vector<Path>& roots = files.roots().paths();
  if (roots.empty()) {
    throw Failure(
        Fault::notFound,
        "There is no workspace. Open a folder in the editor, so that `initialize` carries "
        "`workspaceFolders` or `rootUri`.");
  }
  return roots.front();
}

Task<> View::catchUp(call::SessionContext& session, std::stop_token stop) {
  if (drafts::Layer* layer = services.layer) {
    const std::vector<std::string> warnings = co_await async::offload([layer] {
      layer->pin();
      return layer->takeWarnings();
    });
    for (const std::string& warning : warnings) session.notice(call::Level::warning, warning);
  }
  co_await index.learnSecrets(std::move(stop));
}

void View::settingsChanged() {
  files.settingsChanged();
  commands.launcher().probeAgain();
}

Task<> View::closeSession(call::SessionContext& session) {
  co_await commands.closeSession(session);
  co_await review.closeSession(session);
  files.closeSession(session);
}

Task<> View::shutdown() {
  co_await commands.shutdown();
  co_await review.shutdown();
  co_await files.close();
}

}  // namespace lockstep::view
