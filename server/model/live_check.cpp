#include "server/model/live_check.hpp"

#include <fmt/format.h>

#include "base/digest.hpp"
#include "base/text.hpp"

namespace lockstep::model {
namespace {

class LiveCheck {
  using Status = config::Check::Status;

 public:
  LiveCheck(Models& models, std::optional<config::Effort> effort)
      : models_(models), effort_(effort) {}

  std::vector<config::Check> checks;

  Task<> run(std::stop_token stop) {
    step_ = "live request";
    try {
      co_await exchange(std::move(stop));
    } catch (const Cancelled&) {
      throw;
    } catch (const Failure& failure) {
      checks.push_back({step_, Status::fault,
                        messages_.size() > 1 ? "the request that carried the tool's result failed"
                                             : "the first request failed",
                        failure.what()});
    }
  }

 private:
  Task<> exchange(std::stop_token stop) {
    const std::optional<std::string> settingsModel;
    const ModelInfo model = co_await models_.describe(settingsModel, stop);
    messages_.emplace_back(UserMessage{
        "Call get_code with the door \"front\". Then reply with only the code that it returns."});
    const Reply first = co_await send(model, stop);
    checks.push_back({step_, Status::ok, model.name + " answered"});

    step_ = "live tool call";
    if (!calledTool(first)) co_return;
    const std::string code = randomHex(3);
    messages_.emplace_back(first.message);
    for (const ToolCall& call : first.message.toolCalls)
      messages_.emplace_back(ToolResult{call.id, "The code is " + code});

    step_ = "live tool result";
    const Reply second = co_await send(model, stop);
    if (second.flaw) {
      checks.push_back({step_, Status::fault, "the model " + *second.flaw, toolAdvice});
    } else if (second.message.text.find(code) == std::string::npos) {
      checks.push_back({step_, Status::warning,
                        "the result was accepted, but the model did not repeat it: " + said(second),
                        toolAdvice});
    } else {
      checks.push_back({step_, Status::ok, "the model read the result"});
    }
    reportUsage(first, second);
  }

  Task<Reply> send(const ModelInfo& model, std::stop_token stop) {
    const Observer observer{.onRetry = [this](const std::string& message) {
      checks.push_back({step_, Status::warning, message});
    }};
    const Request request{.model = model.name,
                          .system = "This is a test of the connection. Be brief.",
                          .tools = std::span(&tool_, 1),
                          .messages = messages_,
                          .effort = effort_};
    co_return co_await models_.complete(request, observer, std::move(stop));
  }

  bool calledTool(const Reply& reply) {
    const std::vector<ToolCall>& calls = reply.message.toolCalls;
    std::string fault;
    if (reply.flaw) {
      fault = "the model " + *reply.flaw;
    } else if (calls.empty()) {
      fault = "the model called no tool, and said " + said(reply);
    } else if (const std::optional<std::string>& defect = calls.front().defect) {
      fault = *defect;
    } else if (calls.front().name != tool_.name) {
      fault = fmt::format("the model called \"{}\", which it was not offered",
                          firstLine(calls.front().name, 80));
    }
    if (fault.empty()) {
      checks.push_back({step_, Status::ok, "the model called the tool"});
    } else {
      checks.push_back({step_, Status::fault, fault, toolAdvice});
    }
    return fault.empty();
  }

  void reportUsage(const Reply& first, const Reply& second) {
    if (!first.usage || !second.usage) {
      checks.push_back({"live usage", Status::warning,
                        "the provider counts no tokens, so cost and `maxCost` cannot work"});
      return;
    }
    const Usage& one = *first.usage;
    const Usage& two = *second.usage;
    checks.push_back(
        {"live usage", Status::ok,
         fmt::format("{} tokens in and {} out, {}", one.input + two.input, one.output + two.output,
                     one.cost && two.cost ? "for " + dollars(*one.cost + *two.cost)
                                          : "at an unknown price")});
  }

  static std::string said(const Reply& reply) {
    return fmt::format("\"{}\"", firstLine(trim(reply.message.text), 200));
  }

  static constexpr const char* toolAdvice =
      "Choose a model that can call tools. llama-server needs --jinja for them, and vLLM needs "
      "--enable-auto-tool-choice and the model's --tool-call-parser.";

  Models& models_;
  std::optional<config::Effort> effort_;
  const ToolDefinition tool_{
      "get_code", "Gives the code of a door.",
      Json::parse(
          R"({"type":"object","properties":{"door":{"type":"string"}},"required":["door"]})")};
  std::vector<Message> messages_;
  std::string step_;
};

}  // namespace

Task<std::vector<config::Check>> checkLive(Models& models, std::optional<config::Effort> effort,
                                           std::stop_token stop) {
  LiveCheck check(models, effort);
  co_await check.run(std::move(stop));
  co_return std::move(check.checks);
}

}  // namespace lockstep::model
