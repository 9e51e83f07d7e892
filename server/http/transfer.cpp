#include "server/http/transfer.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <charconv>
#include <new>
#include <utility>

#include "base/text.hpp"
#include "base/url.hpp"
#include "server/http/multi.hpp"

namespace lockstep::http {
namespace {

using Kind = TransportFailure::Kind;

/// Bounds both memory and the work that a reader does in one turn of the loop.
constexpr size_t receiveBufferBytes = size_t{64} << 10;
constexpr size_t maxHeaderBytes = size_t{256} << 10;
constexpr long connectSeconds = 30;

bool hasLineBreak(std::string_view text) {
  return text.find_first_of(std::string_view("\r\n\0", 3)) != std::string_view::npos;
}

/// Where the system keeps its certificate authorities. Null where libcurl's own default is right.
struct SystemAuthorities {
  const char* bundle = nullptr;
  const char* folder = nullptr;
};

/// The libcurl in Lockstep's packages was built for no one distribution, so its default is missing.
SystemAuthorities findSystemAuthorities() {
  const auto readable = [](const char* path) { return ::access(path, R_OK) == 0; };
  const char* builtIn = loaded<Curl>().version(CURLVERSION_NOW)->cainfo;
  if (builtIn == nullptr || readable(builtIn)) return {};
  const char* folder = readable("/etc/ssl/certs") ? "/etc/ssl/certs" : nullptr;
  for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt",  // Debian, Arch, Gentoo
                             "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
                             "/etc/pki/tls/certs/ca-bundle.crt",  // older ones, Amazon Linux
                             "/etc/ssl/ca-bundle.pem",            // SUSE
                             "/etc/ssl/cert.pem"}) {
    if (readable(bundle)) return {bundle, folder};
  }
  return {nullptr, folder};
}

}  // namespace

Transfer::Transfer(std::shared_ptr<Multi> multi, std::shared_ptr<const Request> request,
                   Authorities authorities)
    : multi_(std::move(multi)),
      request_(std::move(request)),
      headerList_(nullptr, curl_.listFree),
      easy_(curl_.easyInit(), curl_.easyCleanup) {
  if (!easy_) throw std::bad_alloc();
  set(CURLOPT_ERRORBUFFER, errorText_.data());
  set(CURLOPT_HEADERFUNCTION, &Transfer::onHeader);
  set(CURLOPT_HEADERDATA, this);
  set(CURLOPT_WRITEFUNCTION, &Transfer::onBody);
  set(CURLOPT_WRITEDATA, this);
  set(CURLOPT_BUFFERSIZE, static_cast<long>(receiveBufferBytes));
  set(CURLOPT_NOSIGNAL, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
  // Otherwise ending a transfer waits for its name lookup.
  set(CURLOPT_QUICK_EXIT, 1L);
#endif
  setMessage();
  setRoute();
  setAuthorities(authorities);
  multi_->add(easy_.get(), *this);
}

Transfer::~Transfer() { multi_->remove(easy_.get()); }

void Transfer::setMessage() {
  const auto append = [&](const std::string& line) {
    curl_slist* list = curl_.listAppend(headerList_.get(), line.c_str());
    if (list == nullptr) throw std::bad_alloc();
    if (!headerList_) headerList_.reset(list);
  };
  if (const std::optional<AwsSigner>& signer = request_->signer) {
    set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:{}", signer->region, signer->service).c_str());
    set(CURLOPT_USERNAME, signer->accessKeyId.c_str());
    set(CURLOPT_PASSWORD, signer->secretAccessKey.c_str());
    // libcurl 7.88 would sign the header below and then not send it, which breaks the signature.
    set(CURLOPT_EXPECT_100_TIMEOUT_MS, 1L);
  } else {
    // `Expect: 100-continue` would cost a round trip.
    append("Expect:");
  }
  for (const auto& [name, value] : request_->headers) {
    if (hasLineBreak(name) || hasLineBreak(value)) {
      throw TransportFailure(Kind::unusable, fmt::format("The header {} has a line break in it.",
                                                         firstLine(name, 60)));
    }
    append(value.empty() ? name + ";" : fmt::format("{}: {}", name, value));
  }
  set(CURLOPT_HTTPHEADER, headerList_.get());
  set(CURLOPT_USERAGENT, "lockstep");
  if (request_->decodeUpTo) set(CURLOPT_ACCEPT_ENCODING, "");
  if (request_->method == "POST" || !request_->body.empty()) {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_->body.size()));
    set(CURLOPT_POSTFIELDS, request_->body.data());
  }
  set(CURLOPT_CUSTOMREQUEST, request_->method.c_str());
}

void Transfer::setRoute() {
  const std::string url = asciiLower(request_->url);
  if (!Url::parse(url).isHttp()) {
    throw TransportFailure(Kind::unusable, "The URL must start with http:// or https://.");
  }
  set(CURLOPT_URL, request_->url.c_str());
  // Over HTTP/2, libcurl 7.88 keeps a cancel to itself until its connection is next used, so the
  // provider goes on writing, and charging. Closing a connection is heard at once.
  set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  set(CURLOPT_CONNECTTIMEOUT, connectSeconds);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  if (request_->unixSocket) {
    set(CURLOPT_UNIX_SOCKET_PATH, request_->unixSocket->c_str());
    set(CURLOPT_PROXY, "");
  } else if (request_->proxy) {
    set(CURLOPT_PROXY, request_->proxy->c_str());
    set(CURLOPT_NOPROXY, "");
  } else if (Url::parse(url).isLoopback()) {
    set(CURLOPT_PROXY, "");
  }
}

bool Transfer::hasAuthorityFolder(const Request& request) {
  const curl_version_info_data& built = *loaded<Curl>().version(CURLVERSION_NOW);
  const bool hasFolder = built.capath != nullptr || findSystemAuthorities().folder != nullptr;
  return !request.caFile && hasFolder && built.ssl_version != nullptr &&
         std::string_view(built.ssl_version).starts_with("OpenSSL");
}

void Transfer::setAuthorities(Authorities authorities) {
  // The curl program reads these variables, but the library does not.
  std::optional<std::string> file = environmentVariable("CURL_CA_BUNDLE");
  if (!file) file = environmentVariable("SSL_CERT_FILE");
  std::optional<std::string> folder = environmentVariable("SSL_CERT_DIR");
  const SystemAuthorities installed = findSystemAuthorities();
  if (!file && installed.bundle != nullptr) file = installed.bundle;
  if (!folder && installed.folder != nullptr) folder = installed.folder;
  if (request_->caFile) {
    file = request_->caFile->string();
    set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  } else if (folder) {
    set(CURLOPT_CAPATH, folder->c_str());
    set(CURLOPT_PROXY_CAPATH, folder->c_str());
  }
  if (file) {
    set(CURLOPT_CAINFO, file->c_str());
    set(CURLOPT_PROXY_CAINFO, file->c_str());
  }
  if (authorities == Authorities::folderOnly)
    set(CURLOPT_CAINFO, static_cast<const char*>(nullptr));
}

size_t Transfer::onHeader(char* bytes, size_t size, size_t count, void* self) {
  Transfer& transfer = *static_cast<Transfer*>(self);
  transfer.headerBytes_ += size * count;
  if (transfer.headerBytes_ > maxHeaderBytes) {
    transfer.abort(fmt::format("its headers are over {} KiB", maxHeaderBytes >> 10));
    return 0;
  }
  if (!transfer.hasHeaders_) transfer.takeHeaderLine(trim({bytes, size * count}));
  return size * count;
}

void Transfer::takeHeaderLine(std::string_view line) {
  if (line.starts_with("HTTP/")) {
    headers_.clear();
    line.remove_prefix(line.find(' ') + 1);
    std::from_chars(line.data(), line.data() + line.size(), status_);
  } else if (line.empty()) {
    hasHeaders_ = status_ >= 200;
    changed_.notify();
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    headers_.push_back(
        {asciiLower(line.substr(0, colon)), std::string(trim(line.substr(colon + 1)))});
  }
}

size_t Transfer::onBody(char* bytes, size_t size, size_t count, void* self) {
  Transfer& transfer = *static_cast<Transfer*>(self);
  const std::optional<size_t>& limit = transfer.request_->decodeUpTo;
  if (limit && transfer.bodyBytes_ > *limit) return 0;
  if (!limit && transfer.unread_.size() >= 4 * receiveBufferBytes) {
    transfer.paused_ = true;
    return CURL_WRITEFUNC_PAUSE;
  }
  transfer.unread_.append(bytes, size * count);
  transfer.bodyBytes_ += size * count;
  transfer.changed_.notify();
  return size * count;
}

void Transfer::finish(CURLcode result) {
  if (result != CURLE_OK && !failure_) failure_ = explain(result);
  ended_ = true;
  changed_.notify();
}

void Transfer::abort(std::string_view reason) {
  failure_.emplace(Kind::unusable, fmt::format("The request to {} failed: {}.",
                                               Url::parse(request_->url).hostAndPort, reason));
  finish(CURLE_ABORTED_BY_CALLBACK);
}

TransportFailure Transfer::explain(CURLcode result) const {
  const auto failure = [&](Kind kind, std::string_view what) {
    const char* detail = errorText_.front() == '\0' ? curl_.easyError(result) : errorText_.data();
    return TransportFailure(kind,
                            fmt::format("{} {}: {}.", what, Url::parse(request_->url).hostAndPort,
                                        firstLine(detail, 200)));
  };
  long tunnelStatus = 0;
  curl_.easyInfo(easy_.get(), CURLINFO_HTTP_CONNECTCODE, &tunnelStatus);
  if (tunnelStatus >= 300) {
    return failure(tunnelStatus < 500 ? Kind::unusable : Kind::unreachable,
                   "The HTTP proxy would not connect to");
  }
  switch (result) {
    case CURLE_SSL_CACERT_BADFILE:
      if (!request_->caFile) {
        return failure(Kind::untrusted,
                       "Found no certificate authorities (install ca-certificates, or set "
                       "SSL_CERT_FILE) with which to verify");
      }
      [[fallthrough]];
    case CURLE_PEER_FAILED_VERIFICATION:
      return failure(Kind::untrusted, "Cannot verify the certificate of");
    case CURLE_BAD_CONTENT_ENCODING: return failure(Kind::unusable, "Cannot decode the answer of");
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL: return failure(Kind::unusable, "Cannot speak HTTP with");
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT: return failure(Kind::unreachable, "Cannot reach");
    default: return failure(Kind::cut, "Lost the connection to");
  }
}

Task<> Transfer::awaitChange(std::stop_token stop) {
  const async::Deadline silence(stop, request_->stallTimeout);
  try {
    co_await changed_.wait(silence.token());
  } catch (const Cancelled&) {
    if (!silence.expired() || stop.stop_requested()) throw;
    const std::chrono::duration<double> seconds = request_->stallTimeout;
    throw TransportFailure(Kind::stalled,
                           fmt::format("Nothing came from {} for {:g} s.",
                                       Url::parse(request_->url).hostAndPort, seconds.count()));
  }
}

Task<> Transfer::awaitHeaders(std::stop_token stop) {
  while (!hasHeaders_ && !ended_) co_await awaitChange(stop);
  async::throwIfCancelled(stop);
  if (!hasHeaders_) throw failure_.value_or(explain(CURLE_GOT_NOTHING));
}

Task<std::string> Transfer::read(std::stop_token stop) {
  while (unread_.empty() && !ended_) {
    if (!std::exchange(paused_, false)) {
      co_await awaitChange(stop);
    } else if (const CURLcode result = curl_.easyPause(easy_.get(), CURLPAUSE_CONT);
               result != CURLE_OK) {
      finish(result);
    }
  }
  async::throwIfCancelled(stop);
  if (unread_.empty() && failure_) throw TransportFailure(*failure_);
  co_return std::exchange(unread_, {});
}

}  // namespace lockstep::http
