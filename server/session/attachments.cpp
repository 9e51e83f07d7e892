#include "server/session/attachments.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "base/url.hpp"
#include "server/context/mentions.hpp"
#include "server/edits/excerpt.hpp"
#include "server/media/image.hpp"

namespace lockstep::session {
namespace {

constexpr size_t longestAttachedText = size_t{256} << 10;
constexpr size_t longestAttachmentName = 200;

class Attacher {
 public:
  explicit Attacher(edits::Files& files) : files_(files) {}

  Task<> fill(events::Attachment& item, Prompt::Attachment given) {
    if (given.path) co_return co_await fillFromFile(item, *given.path);
    if (!given.text && !given.image)
      throw Failure(Fault::unsupported, "Only files can be attached.");
    const std::string_view name = trim(given.name);
    item.name =
        name.empty() ? (given.image ? "image" : "text") : firstLine(name, longestAttachmentName);
    // Clients of the first release show an item that has no path by its URI.
    if (item.uri.empty()) item.uri = "attachment:" + *item.name;
    if (given.image) {
      countImage();
      const std::string label = name.empty() ? std::to_string(images_) : *item.name;
      item.image = co_await media::prepareBase64Image(label, std::move(*given.image), never_);
    } else {
      item.file.text = utf8Prefix(*given.text, longestAttachedText);
      item.file.truncated = given.text->size() > longestAttachedText;
    }
  }

 private:
  Task<> fillFromFile(events::Attachment& item, const Path& path) {
    std::string whyNotText;
    try {
      item.file = co_await files_.reader.excerpt(path, item.range);
      co_return;
    } catch (const Failure& failure) {
      if (failure.fault() != Fault::unsupported) throw;
      whyNotText = failure.what();
    }
    const workspace::FileState file =
        co_await files_.reader.state(files_.locator.resolve(path.native()));
    const std::string& bytes = edits::requireContent(file).bytes();
    if (!media::isImage(bytes)) throw Failure(Fault::unsupported, whyNotText);
    countImage();
    item.name = file.path.name;
    item.image = co_await media::prepareImage(file.path.name, bytes, never_);
  }

  void countImage() {
    if (++images_ <= media::mostImages) return;
    throw Failure(Fault::tooLarge, fmt::format("A prompt may have {} images.", media::mostImages));
  }

  edits::Files& files_;
  size_t images_ = 0;
  /// A prompt that is cancelled is still logged whole.
  std::stop_token never_;
};

Task<> fetchResource(Recorder& session, Prompt::Attachment& given, std::stop_token stop) {
  extensions::Attached read =
      co_await session.project().extensions().readResource(session, given.uri, std::move(stop));
  given.name = std::move(read.name);
  given.text = std::move(read.text);
  given.image = std::move(read.image);
}

/// Puts text in the place of a folder, the diagnostics or the git diff.
Task<> fetchSummary(Recorder& session, Prompt::Attachment& given, std::stop_token stop) {
  context::Mentioned item{given.uri, given.path};
  std::optional<context::Summary> summary =
      co_await context::summarise(session.view(), std::move(item), std::move(stop));
  if (!summary) co_return;
  given.path.reset();
  given.name = std::move(summary->name);
  given.text = std::move(summary->text);
}

void addNamed(Recorder& session, std::vector<Prompt::Attachment>& attached,
              const std::vector<context::Mentioned>& named) {
  for (const context::Mentioned& item : named) {
    const auto isSame = [&](const Prompt::Attachment& other) {
      return (other.uri == item.uri || (item.path && other.path == item.path)) &&
             other.range == item.range;
    };
    if (std::ranges::any_of(attached, isSame)) continue;
    if (attached.size() >= mostAttachments) {
      session.notice(call::Level::warning,
                     fmt::format("A prompt may have {} attachments, so its last mentions were not "
                                 "attached. Mention their folder instead.",
                                 mostAttachments));
      return;
    }
    attached.push_back(
        {.uri = item.uri, .path = item.path, .range = item.range, .mentioned = true});
  }
}

}  // namespace

Task<> resolveGiven(Recorder& session, std::vector<Prompt::Attachment>& context,
                    std::stop_token stop) {
  std::vector<Prompt::Attachment> given = std::exchange(context, {});
  for (Prompt::Attachment& item : given) {
    std::vector<context::Mentioned> named;
    if (item.uri.starts_with(context::mentionScheme)) {
      const context::Readings name(1,
                                   percentDecoded(item.uri.substr(context::mentionScheme.size())));
      std::vector<context::Readings> one(1, name);
      named = co_await context::resolveMentions(session.view(), std::move(one), stop);
    }
    if (named.empty()) context.push_back(std::move(item));
    addNamed(session, context, named);
  }
}

Task<> addMentioned(Recorder& session, std::vector<Prompt::Attachment>& context,
                    std::string_view text, std::stop_token stop) {
  const auto parse = [text] { return context::parseMentions(text); };
  std::vector<context::Readings> mentions =
      co_await async::offloadIf(text.size() > longestAttachedText, parse);
  const std::vector<context::Mentioned> named =
      co_await context::resolveMentions(session.view(), std::move(mentions), stop);
  addNamed(session, context, named);
}

Task<std::vector<events::Attachment>> attach(Recorder& session,
                                             std::vector<Prompt::Attachment> context,
                                             std::stop_token stop) {
  Attacher attacher(session.view().files);
  std::vector<events::Attachment> items;
  items.reserve(context.size());
  for (Prompt::Attachment& given : context) {
    events::Attachment item{given.uri, given.range};
    const bool pasted = given.image.has_value();
    const bool resource = given.uri.starts_with(extensions::resourceScheme);
    const bool mentioned = given.mentioned;
    const std::string label =
        given.path ? session.view().files.roots().nameOf(*given.path) : given.uri;
    try {
      if (resource) co_await fetchResource(session, given, stop);
      co_await fetchSummary(session, given, stop);
      co_await attacher.fill(item, std::move(given));
    } catch (const Failure& failure) {
      item.error = events::Error::of(failure);
      // An ACP client shows its own copy of the prompt, with the image in it.
      if (pasted)
        session.notice(call::Level::warning, "An image was not attached. " + item.error->message);
      if (resource || mentioned) {
        session.notice(call::Level::warning,
                       fmt::format("{} was not attached. {}",
                                   firstLine(label, longestAttachmentName), item.error->message));
      }
    }
    items.push_back(std::move(item));
  }
  co_return items;
}

}  // namespace lockstep::session
