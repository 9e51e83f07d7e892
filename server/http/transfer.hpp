#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/http/client.hpp"
#include "server/http/curl.hpp"

namespace lockstep::http {

/// One exchange: turns libcurl's callbacks into waits. For this folder only.
class Transfer {
 public:
  enum class Authorities { folderOnly, all };

  /// Starts at once.
  Transfer(std::shared_ptr<Multi> multi, std::shared_ptr<const Request> request,
           Authorities authorities);

  /// Whether there is a folder of authorities that OpenSSL can look in one by one.
  static bool hasAuthorityFolder(const Request& request);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  Task<> awaitHeaders(std::stop_token stop);
  Task<std::string> read(std::stop_token stop);

  int status() const { return status_; }
  const std::vector<Header>& headers() const { return headers_; }

  void finish(CURLcode result);
  void abort(std::string_view reason);

 private:
  static size_t onHeader(char* bytes, size_t size, size_t count, void* self);
  static size_t onBody(char* bytes, size_t size, size_t count, void* self);

  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_.easyOption(easy_.get(), option, value);
  }
  void setMessage();
  void setRoute();
  void setAuthorities(Authorities authorities);
  void takeHeaderLine(std::string_view line);
  TransportFailure explain(CURLcode result) const;
  Task<> awaitChange(std::stop_token stop);

  const Curl& curl_ = loaded<Curl>();
  std::shared_ptr<Multi> multi_;
  std::shared_ptr<const Request> request_;
  std::array<char, CURL_ERROR_SIZE> errorText_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headerList_;
  std::unique_ptr<CURL, void (*)(CURL*)> easy_;

  int status_ = 0;
  std::vector<Header> headers_;
  size_t headerBytes_ = 0;
  size_t bodyBytes_ = 0;
  bool hasHeaders_ = false;
  std::string unread_;
  bool paused_ = false;
  bool ended_ = false;
  std::optional<TransportFailure> failure_;
  async::Condition changed_;
};

}  // namespace lockstep::http
