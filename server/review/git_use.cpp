#include "server/review/git_use.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/text.hpp"
#include "workspace/paths/git_layout.hpp"

namespace lockstep::review {

std::optional<int64_t> lastCheckoutIn(const Path& root) {
  constexpr off_t mostRead = off_t{64} << 10;
  const std::optional<workspace::GitLayout> layout = workspace::findGitLayout(root);
  if (!layout) return std::nullopt;
  const Fd file(::open((layout->gitDir / "logs/HEAD").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const off_t start = std::max<off_t>(::lseek(file.get(), 0, SEEK_END) - mostRead, 0);
  std::string tail(mostRead, '\0');
  const ssize_t size = ::pread(file.get(), tail.data(), tail.size(), start);
  tail.resize(static_cast<size_t>(std::max<ssize_t>(size, 0)));

  // Each line is "OLD NEW NAME <ADDRESS> TIME ZONE\tMESSAGE".
  std::optional<int64_t> last;
  for (const std::string_view line : split(tail, '\n')) {
    const size_t tab = line.find('\t');
    const size_t address = line.rfind("> ", tab);
    if (tab == std::string_view::npos || address == std::string_view::npos) continue;
    int64_t time = 0;
    std::from_chars(line.data() + address + 2, line.data() + tab, time);
    if (!line.substr(tab + 1).starts_with("commit")) last = time;
  }
  return last;
}

}  // namespace lockstep::review
