#include "server/cli/run_input.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/base64.hpp"
#include "base/failure.hpp"
#include "protocol/lsp_types.hpp"
#include "server/front/terminal/terminal.hpp"
#include "server/media/image.hpp"
#include "workspace/paths/small_file.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::cli {

namespace {

using session::Prompt;

constexpr size_t mostAttachedBytes = size_t{32} << 20;

Prompt::Attachment attachmentOfBytes(std::string name, std::string bytes) {
  if (media::isImage(bytes)) return {.name = std::move(name), .image = toBase64(bytes)};
  if (workspace::looksBinary(bytes)) {
    throw Failure(Fault::unsupported, fmt::format("{} is neither text nor an image.", name));
  }
  return {.name = std::move(name), .text = std::move(bytes)};
}

Prompt::Attachment attachmentOfPath(const std::string& given, const Path& root) {
  const Path path = std::filesystem::absolute(given).lexically_normal();
  const Path real = workspace::realPath(path);
  // The session reads a file of the workspace itself, under the file tools' rules.
  if (isWithin(real, root) && std::filesystem::is_regular_file(real)) {
    const Path& spelled = isWithin(path, root) ? path : real;
    return {.uri = protocol::uriOfPath(spelled), .path = spelled};
  }
  std::optional<std::string> bytes =
      workspace::readSmallFile(real, workspace::LastLink::follow, mostAttachedBytes);
  if (!bytes) {
    throw Failure(
        Fault::notFound,
        fmt::format("{} cannot be attached: it must be a readable file of at most {} MiB.", given,
                    mostAttachedBytes >> 20));
  }
  return attachmentOfBytes(path.string(), std::move(*bytes));
}

/// Waits a moment, since the command that feeds a pipe starts together with this one.
bool hasPipedInput() {
  constexpr int waitMs = 30;
  struct stat status{};
  if (::fstat(STDIN_FILENO, &status) != 0) return false;
  if (S_ISREG(status.st_mode)) return ::lseek(STDIN_FILENO, 0, SEEK_CUR) < status.st_size;
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return S_ISFIFO(status.st_mode) && ::poll(&input, 1, waitMs) > 0 &&
         ((input.revents & POLLIN) != 0);
}

}  // namespace

Prompt promptOfRun(const std::string& text, const std::vector<std::string>& attached,
                   const Path& root) {
  const auto readers = std::ranges::count(attached, "-") + (text == "-" ? 1 : 0);
  if (readers > 1) {
    throw Failure(Fault::invalidArguments,
                  "Standard input can be read only once. Give - as the prompt or to one --attach.");
  }
  if (readers == 0 && hasPipedInput()) {
    terminal::Terminal(stderr).line(
        "lockstep: warning: standard input is not read. To send it to the model, add --attach -",
        terminal::Style::yellow);
  }
  Prompt prompt{.text = text == "-" ? readAll(STDIN_FILENO, "standard input") : text};
  prompt.context.reserve(attached.size());
  for (const std::string& path : attached) {
    prompt.context.push_back(
        path == "-" ? attachmentOfBytes("standard input", readAll(STDIN_FILENO, "standard input"))
                    : attachmentOfPath(path, root));
  }
  return prompt;
}

}  // namespace lockstep::cli
