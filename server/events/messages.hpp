#pragma once

#include "server/events/content.hpp"
#include "server/events/error.hpp"
#include "server/events/event.hpp"

namespace lockstep::events {

/// Some text of a file, as it was attached.
struct Excerpt {
  std::string path;
  std::string digest;
  std::string text;
  bool truncated = false;
  /// From 1. Both are set if a range was attached.
  std::optional<size_t> startLine;
  std::optional<size_t> endLine;

  void fields(auto& f) {
    f("path", path);
    f("digest", digest);
    f("text", text);
    f("truncated", truncated);
    f("startLine", startLine);
    f("endLine", endLine);
  }
};

/// One item of a prompt's context. It has a file, the client's own text, an image or an error.
struct Attachment {
  std::string uri;
  std::optional<workspace::Range> range;
  Excerpt file;
  std::optional<Error> error;
  /// Set if it is no file. Its text is then in `file`, which has no path or digest.
  std::optional<std::string> name;
  std::optional<ContentPart> image;

  void fields(auto& f) {
    f("name", name);
    f("image", image);
    if (name && !image && !error) {
      f("text", file.text);
      f("truncated", file.truncated);
    } else if (!image && !error) {
      file.fields(f);
    }
    f("error", error);
    f("uri", uri);
    f("range", range);
  }
};

struct UserMessage {
  static constexpr std::string_view type = "user.message";

  std::string text;
  /// What the model is given in its place, if the text named a template.
  std::optional<std::string> expanded;
  std::vector<Attachment> context;

  void fields(auto& f) {
    f("text", text);
    f("expanded", expanded);
    f.unlessEmpty("context", context);
  }
};

/// A call as the model wrote it.
struct RequestedCall {
  /// The provider's.
  std::string id;
  std::string name;
  Json arguments = Json::object();
  /// Why it must not run, such as that its arguments were cut off.
  std::optional<std::string> defect;
  /// Lockstep's id for it, if the provider has used its own before.
  std::optional<std::string> ownId;

  const std::string& callId() const { return ownId ? *ownId : id; }

  void fields(auto& f) {
    f("id", id);
    f("name", name);
    f("arguments", arguments);
    f("defect", defect);
    f("callId", ownId);
  }
};

enum class EarlyStop { refusal, length };
inline const Names& namesOf(EarlyStop /*type*/) {
  static const Names names = {"refusal", "length"};
  return names;
}

struct ModelMessage {
  static constexpr std::string_view type = "model.message";

  std::string text;
  std::string reasoning;
  std::vector<RequestedCall> toolCalls;
  /// Signatures and the like, which only the provider that wrote them is sent again.
  Json providerData;
  std::optional<EarlyStop> stopped;
  /// The last event that the request was built from.
  std::optional<int64_t> seenSeq;
  /// The request failed or was cancelled after this much.
  bool partial = false;

  void fields(auto& f) {
    f("text", text);
    f("reasoning", reasoning);
    f("toolCalls", toolCalls);
    f.unlessEmpty("providerData", providerData);
    f("stopped", stopped);
    f("seenSeq", seenSeq);
    f.unlessEmpty("partial", partial);
  }
};

/// What some requests cost together.
struct Spending {
  /// In US dollars.
  double cost = 0;
  /// Some had no known price, and are not in `cost`.
  bool incomplete = false;

  void fields(auto& f) {
    f("cost", cost);
    f.unlessEmpty("incomplete", incomplete);
  }
};

/// In tokens.
struct ModelUsage {
  static constexpr std::string_view type = "model.usage";

  /// Includes `cached` and `cacheWrite`.
  int64_t input = 0;
  int64_t output = 0;
  int64_t cached = 0;
  int64_t cacheWrite = 0;
  /// In US dollars. Nothing if the price is unknown.
  std::optional<double> cost;
  /// So far, this request included.
  Spending turn;
  Spending session;
  /// Set if the request carried the conversation, which now fills `input + output` of this.
  std::optional<int64_t> contextWindow;
  /// The totals and the context's fullness, for a status line.
  std::string summary;

  void fields(auto& f) {
    f("input", input);
    f("output", output);
    f("cached", cached);
    f("cacheWrite", cacheWrite);
    f("cost", cost);
    f("turn", turn);
    f("session", session);
    f("contextWindow", contextWindow);
    f("summary", summary);
  }
};

/// Text that Lockstep itself adds to the conversation.
struct ContextAdded {
  static constexpr std::string_view type = "context.added";

  /// Set if the text is an instruction file's.
  std::optional<std::string> path;
  std::string text;

  void fields(auto& f) {
    f("path", path);
    f("text", text);
  }
};

/// The provider took a request only without some images, so they are not sent again.
struct ImagesRefused {
  static constexpr std::string_view type = "images.refused";

  /// Every image so far. Otherwise only those since the model's last reply.
  bool all = false;
  /// The last event that the request was built from.
  int64_t seenSeq = 0;

  void fields(auto& f) {
    f("all", all);
    f("seenSeq", seenSeq);
  }
};

/// The conversation starts again from here.
struct ContextCompacted {
  static constexpr std::string_view type = "context.compacted";

  std::string summary;
  /// Earlier prompts that are kept word for word.
  std::vector<std::string> prompts;
  /// The events from this one on are kept as they are.
  std::optional<int64_t> keptFromSeq;
  /// Of those, replies up to this one are in the summary already.
  int64_t repliesAfterSeq = 0;

  void fields(auto& f) {
    f("summary", summary);
    f("prompts", prompts);
    f("keptFromSeq", keptFromSeq);
    f("repliesAfterSeq", repliesAfterSeq);
  }
};

}  // namespace lockstep::events
