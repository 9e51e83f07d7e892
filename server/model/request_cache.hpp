#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/model/concessions.hpp"
#include "server/model/provider.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::model {

class History;

/// Keeps the encoded messages of a conversation's last request, so that the next, which only adds
/// to them, does not encode them all again. Any request may be given: one that does not go on from
/// the last is encoded from its start.
class RequestCache {
 public:
  RequestCache();
  RequestCache(const RequestCache&) = delete;
  RequestCache& operator=(const RequestCache&) = delete;
  ~RequestCache();

  /// The text of `encodeRequest`, redacted.
  std::string encode(const Target& target, const Request& request, const Concessions& concessions,
                     const secrets::Redactor& redactor);

 private:
  /// All that the encoding of a message depends on, besides the messages before it.
  struct Basis {
    std::string model;
    Api api = Api::chat;
    Dialect dialect = Dialect::common;
    std::string system;
    secrets::Redactor redactor;

    bool operator==(const Basis&) const = default;
  };

  void catchUp(const Target& target, Basis basis, std::span<const Message> messages);

  Basis basis_;
  /// What `history_` has been given.
  std::vector<Message> messages_;
  std::unique_ptr<History> history_;
  /// The items taken from it, each followed by a comma.
  std::string settled_;
};

}  // namespace lockstep::model
