#include "server/front/web/http_server.hpp"

#include <microhttpd.h>
#include <netinet/in.h>

#include <charconv>
#include <future>

#include "base/async/sync.hpp"
#include "base/dynamic_library.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::web {
namespace {

constexpr unsigned idleSeconds = 20;

constexpr std::pair<const char*, const char*> guardHeaders[] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'; trusted-types 'none'"},
    {"Cache-Control", "no-store"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"X-Frame-Options", "DENY"},
};

/// Linking it would load GnuTLS before every `lockstep serve`.
struct Microhttpd : DynamicLibrary {
  Microhttpd()
      : DynamicLibrary({"libmicrohttpd.so.12", "libmicrohttpd.12.dylib"}, "libmicrohttpd12") {}

  LOCKSTEP_LIBRARY_FUNCTION(start, MHD_start_daemon);
  LOCKSTEP_LIBRARY_FUNCTION(stop, MHD_stop_daemon);
  LOCKSTEP_LIBRARY_FUNCTION(info, MHD_get_daemon_info);
  LOCKSTEP_LIBRARY_FUNCTION(visitValues, MHD_get_connection_values);
  LOCKSTEP_LIBRARY_FUNCTION(setOption, MHD_set_connection_option);
  LOCKSTEP_LIBRARY_FUNCTION(createResponse, MHD_create_response_from_buffer);
  LOCKSTEP_LIBRARY_FUNCTION(destroyResponse, MHD_destroy_response);
  LOCKSTEP_LIBRARY_FUNCTION(addHeader, MHD_add_response_header);
  LOCKSTEP_LIBRARY_FUNCTION(queueResponse, MHD_queue_response);
};

MHD_Result keepHeader(void* request, MHD_ValueKind /*kind*/, const char* name, const char* value) {
  const auto [header, isNew] =
      static_cast<Request*>(request)->headers.try_emplace(asciiLower(name));
  if (!isNew) header->second += ", ";
  if (value != nullptr) header->second += value;
  return MHD_YES;
}

void forgetRequest(void* /*daemon*/, MHD_Connection* /*connection*/, void** slot,
                   MHD_RequestTerminationCode /*why*/) {
  const std::unique_ptr<Request> request(static_cast<Request*>(std::exchange(*slot, nullptr)));
}

bool announcesTooMuch(const Request& request) {
  const std::string_view text = request.header("content-length");
  size_t length = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), length);
  return parsed.ec == std::errc::result_out_of_range || length > maxBodyBytes;
}

}  // namespace

struct HttpServer::Daemon {
  using Promise = std::shared_ptr<std::promise<Response>>;

  Handler handler;
  const Microhttpd& mhd = loaded<Microhttpd>();
  MHD_Daemon* running = nullptr;
  async::TaskGroup handling;
  bool stopping = false;

  /// Called for the headers, then for each piece of the body, then once more.
  static MHD_Result onProgress(void* self, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* piece,
                               size_t* pieceSize, void** slot) try {
    auto& daemon = *static_cast<Daemon*>(self);
    if (*slot == nullptr) {
      auto request = std::make_unique<Request>(Request{.method = method, .path = path});
      daemon.mhd.visitValues(connection, MHD_HEADER_KIND, keepHeader, request.get());
      if (announcesTooMuch(*request)) {
        return daemon.send(connection,
                           Response::refusal(Status::tooLarge, "The request is over 1 MiB."));
      }
      *slot = request.release();
      return MHD_YES;
    }
    auto& request = *static_cast<Request*>(*slot);
    if (*pieceSize == 0) return daemon.send(connection, daemon.waitForAnswer(connection, request));
    request.body.append(piece, std::exchange(*pieceSize, 0));
    // No response can be sent in the middle of a body, so this hangs up.
    return request.body.size() <= maxBodyBytes ? MHD_YES : MHD_NO;
  } catch (const std::exception&) {
    return MHD_NO;
  }

  Response waitForAnswer(MHD_Connection* connection, Request& request) {
    const auto promise = std::make_shared<std::promise<Response>>();
    std::future<Response> future = promise->get_future();
    async::post([this, &request, promise] { handling.spawn(answer(std::move(request), promise)); });
    // The time that a handler takes is not the client's idleness.
    mhd.setOption(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    Response response = future.get();
    mhd.setOption(connection, MHD_CONNECTION_OPTION_TIMEOUT, idleSeconds);
    return response;
  }

  Task<> answer(Request request, Promise promise) const {
    Response response = Response::shuttingDown();
    try {
      if (!stopping) response = co_await handler(std::move(request));
    } catch (const std::exception& error) {
      response = Response::refusal(Status::badRequest, error.what());
    }
    promise->set_value(std::move(response));
  }

  MHD_Result send(MHD_Connection* connection, Response response) const {
    const std::unique_ptr<MHD_Response, decltype(mhd.destroyResponse)> built(
        mhd.createResponse(response.body.size(), response.body.data(), MHD_RESPMEM_MUST_COPY),
        mhd.destroyResponse);
    if (!built) return MHD_NO;
    response.headers.emplace_back("Content-Type", response.contentType);
    response.headers.insert(response.headers.end(), std::begin(guardHeaders),
                            std::end(guardHeaders));
    for (const auto& [name, value] : response.headers) {
      if (mhd.addHeader(built.get(), name.c_str(), value.c_str()) != MHD_YES) return MHD_NO;
    }
    return mhd.queueResponse(connection, static_cast<unsigned>(response.status), built.get());
  }
};

HttpServer::HttpServer(Handler handler) : daemon_(std::make_unique<Daemon>()) {
  daemon_->handler = std::move(handler);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  const unsigned flags =
      MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL | MHD_USE_ITC;
  // clang-format off
  daemon_->running = daemon_->mhd.start(flags, 0, nullptr, nullptr, Daemon::onProgress, daemon_.get(),
                                        MHD_OPTION_SOCK_ADDR, &address,
                                        MHD_OPTION_CONNECTION_LIMIT, maxConnections,
                                        MHD_OPTION_CONNECTION_TIMEOUT, idleSeconds,
                                        MHD_OPTION_NOTIFY_COMPLETED, forgetRequest, nullptr,
                                        MHD_OPTION_END);
  // clang-format on
  if (daemon_->running == nullptr) throwSystemError("Cannot listen on 127.0.0.1");
}

HttpServer::~HttpServer() = default;

uint16_t HttpServer::port() const {
  return daemon_->mhd.info(daemon_->running, MHD_DAEMON_INFO_BIND_PORT)->port;
}

Task<> HttpServer::stop() {
  daemon_->stopping = true;
  co_await daemon_->handling.join();
  // It joins the connections' threads, which may still be waiting for the loop.
  co_await async::offload([this] { daemon_->mhd.stop(daemon_->running); });
}

}  // namespace lockstep::web
