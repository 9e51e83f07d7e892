#include "base/base64.hpp"
#include "base/text.hpp"
#include "server/media/bitmap.hpp"
#include "server/media/charset.hpp"
#include "server/tools/download.hpp"
#include "tests/fuzz/targets.hpp"

namespace lockstep::fuzz {

void download(std::string_view input) {
  const auto [url, contentType, body] = parts<3>(input);
  accepts([url = url] { require(tools::WebAddress::parse(url).endpoint.port != 0); });
  require(isValidUtf8(media::decodeBody(body, contentType)));
  media::imageFormatOf(body);
  const int orientation = media::orientationOf(body);
  require(orientation >= 1 && orientation <= 8);
  require(fromBase64(toBase64(body)) == body);
  fromBase64(body);
}

}  // namespace lockstep::fuzz
