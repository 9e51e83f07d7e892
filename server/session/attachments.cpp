#include "server/session/attachments.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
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

}  // namespace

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
    try {
      if (resource) co_await fetchResource(session, given, stop);
      co_await attacher.fill(item, std::move(given));
    } catch (const Failure& failure) {
      item.error = events::Error::of(failure);
      // An ACP client shows its own copy of the prompt, with the image in it.
      if (pasted)
        session.notice(call::Level::warning, "An image was not attached. " + item.error->message);
      if (resource) {
        session.notice(call::Level::warning, fmt::format("{} was not attached. {}",
                                                         firstLine(item.uri, longestAttachmentName),
                                                         item.error->message));
      }
    }
    items.push_back(std::move(item));
  }
  co_return items;
}

}  // namespace lockstep::session
