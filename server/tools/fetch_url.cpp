#include <fmt/format.h>

#include "base/text.hpp"
#include "server/config/team.hpp"
#include "server/media/charset.hpp"
#include "server/media/converter.hpp"
#include "server/media/image.hpp"
#include "server/tools/download.hpp"
#include "server/tools/presenting.hpp"
#include "server/view/view.hpp"

namespace lockstep::tools {
namespace {

constexpr size_t fetchedPageBytes = size_t{24} << 10;
constexpr int mostRefreshes = 3;

constexpr const char* fetchUrlDescription =
    "GET a URL: a web page as Markdown, other text as it is, or an image. The user may be asked to "
    "allow its host.";

constexpr std::string_view fetchUrlSchema = R"({
  "type": "object",
  "properties": {
    "url": {"type": "string"},
    "offset": {"type": "integer", "minimum": 0, "description": "To go on in a long page."}
  },
  "required": ["url"]
})";

struct FetchArguments {
  std::string url;
  std::optional<size_t> offset;

  void fields(auto& f) {
    f("url", url);
    f("offset", offset);
  }
};

/// The hosts that the user must grant, spelled as a command would ask for them.
std::vector<std::string> hostsToGrant(const WebAddress& address, const config::Settings& settings) {
  const sandbox::HostList listed(settings.sandbox.network.hosts);
  if (settings.sandbox.network.all && !address.isPlainlyPrivate()) return {};
  std::vector<sandbox::Endpoint> needed = {address.endpoint};
  if (address.endpoint.host == "localhost") needed.push_back({"127.0.0.1", address.endpoint.port});
  std::vector<std::string> wanted;
  for (const sandbox::Endpoint& endpoint : needed) {
    if (listed.allows(endpoint)) continue;
    const std::string anyPort = sandbox::Endpoint{endpoint.host}.toString();
    const bool byPort = address.namesPort || address.isPlainlyPrivate() ||
                        !config::allowsHost(settings.team, anyPort);
    wanted.push_back(byPort ? endpoint.toString() : anyPort);
  }
  return wanted;
}

std::string withoutFragment(const std::string& url) { return url.substr(0, url.find('#')); }
/// With its `#`.
std::string fragmentOf(const std::string& url) { return url.substr(withoutFragment(url).size()); }

/// Text that is not HTML stays as it is.
Task<media::RenderedPage> textOfDownload(const Download& got, std::string fragment,
                                         std::stop_token stop) {
  const auto decode = [&] { return media::decodeBody(got.body, got.contentType); };
  std::string text = co_await async::offload(decode);
  if (got.contentType.starts_with("text/html") ||
      got.contentType.starts_with("application/xhtml")) {
    std::string url = withoutFragment(got.url) + fragment;
    co_return co_await media::convertPage(std::move(url), std::move(text), stop);
  }
  if (text.find('\0') != std::string::npos || got.body.starts_with("%PDF-")) {
    throw Failure(Fault::unsupported,
                  fmt::format("{} is neither text nor an image ({}). Download it with a command.",
                              got.url, printable(firstLine(got.contentType, 80))));
  }
  co_return media::RenderedPage{.markdown = std::move(text)};
}

/// The part from `offset` on, ending at a line's end where there is one.
call::Result pageOfText(Json fields, std::string_view text, size_t offset, size_t mostBytes,
                        std::string heading) {
  const std::string_view rest = utf8Suffix(text, text.size() - std::min(offset, text.size()));
  std::string_view page = utf8Prefix(rest, mostBytes);
  const bool truncated = page.size() < rest.size();
  if (const size_t end = page.rfind('\n'); truncated && end + 1 > page.size() / 2)
    page = page.substr(0, end + 1);
  fields.set("content", page).set("totalBytes", text.size()).set("truncated", truncated);
  std::string shown = std::move(heading.append(page));
  if (truncated) {
    const size_t next = text.size() - rest.size() + page.size();
    fields.set("nextOffset", next);
    shown += fmt::format("\n[{} more bytes. Go on with offset {}.]", text.size() - next, next);
  } else if (page.empty()) {
    shown += text.empty() ? "[It has no text. It may need JavaScript, which is not run.]"
                          : fmt::format("[It ends at offset {}.]", text.size());
  }
  return {std::move(fields), {{.text = std::move(shown)}}};
}

class Fetching final : public call::Action {
 public:
  explicit Fetching(const call::Call& call)
      : call_(call),
        arguments_(events::decode<FetchArguments>(call.arguments)),
        address_(WebAddress::parse(trim(arguments_.url))) {
    constexpr size_t longestUrlInTitle = 60;
    intent.title = "Fetch " + address_.url;
    // A URL can carry data out, and `command` is what every client shows whole.
    if (address_.url.size() > longestUrlInTitle) intent.command = address_.url;
    intent.permissions.hosts = hostsToGrant(address_, call.view.services.settings);
  }

  Task<call::Result> execute(const call::Consent& /*consent*/) override {
    const auto& network = call_.view.services.settings.sandbox.network;
    Reach reach{intent.permissions.hosts, network.all};
    reach.hosts.insert(reach.hosts.end(), network.hosts.begin(), network.hosts.end());
    WebAddress address = address_;
    std::string fragment = fragmentOf(address.url);
    for (int refreshes = 0; refreshes <= mostRefreshes; ++refreshes) {
      Download got = co_await download(call_, address, reach);
      if (media::isImage(got.body)) co_return co_await imageResult(std::move(got));
      // As in a browser, a fragment outlives a redirect that has none.
      if (!fragmentOf(got.url).empty()) fragment = fragmentOf(got.url);
      const media::RenderedPage page = co_await textOfDownload(got, fragment, call_.stop);
      if (page.redirect.empty() || withoutFragment(page.redirect) == withoutFragment(got.url)) {
        co_return textResult(got, page, fragment);
      }
      address = WebAddress::parse(page.redirect);
    }
    throw Failure(Fault::ioError,
                  fmt::format("Its pages redirect more than {} times.", mostRefreshes));
  }

 private:
  static Json fieldsOf(const Download& got) {
    return {{"url", got.url}, {"contentType", got.contentType}};
  }

  Task<call::Result> imageResult(Download got) const {
    Json fields = fieldsOf(got);
    events::Content parts(1);
    parts[0] = co_await media::prepareImage(got.url, std::move(got.body), call_.stop);
    media::describeImage(parts[0], fields);
    co_return call::Result(std::move(fields), std::move(parts));
  }

  /// A page that is too long for one result starts at the place that the URL names.
  call::Result textResult(const Download& got, const media::RenderedPage& page,
                          const std::string& fragment) const {
    const size_t mostBytes = std::min(fetchedPageBytes, call_.resultBytes);
    std::string heading = got.url == address_.url ? "" : fmt::format("[From {}]\n", got.url);
    size_t offset = arguments_.offset.value_or(0);
    if (!arguments_.offset && fragment.size() > 1 && page.markdown.size() > mostBytes) {
      offset = page.anchor.value_or(0);
      heading += page.anchor ? fmt::format("[{} is at offset {}. For the start, give offset 0.]\n",
                                           fragment, offset)
                             : fmt::format("[{} was not found, so this is the start.]\n", fragment);
    }
    return pageOfText(fieldsOf(got), page.markdown, offset, mostBytes, std::move(heading));
  }

  const call::Call& call_;
  FetchArguments arguments_;
  WebAddress address_;
};

class FetchUrl final : public call::Tool {
 public:
  const call::ToolSpec& spec() const override { return spec_; }

  events::CallWording describe(const Json& arguments) const override {
    return {events::CallKind::read, "Fetch " + arguments["url"].text()};
  }

  std::string summarise(const Json& result) const override {
    return summariseImage(result).value_or(counted(result["totalBytes"], "byte", "bytes"));
  }

  Task<bool> canWork(const call::SessionContext& /*session*/, view::View& view) const override {
    const auto& allowed = view.services.settings.team.hosts;
    co_return !allowed || !allowed->empty();
  }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    co_return std::make_unique<Fetching>(call);
  }

 private:
  call::ToolSpec spec_{"fetch_url", fetchUrlDescription, Json::parse(fetchUrlSchema), true};
};

}  // namespace

std::shared_ptr<call::Tool> fetchUrlTool() { return std::make_shared<FetchUrl>(); }

}  // namespace lockstep::tools
