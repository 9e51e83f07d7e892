#include "server/media/converter.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "base/async/scope.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/host.hpp"
#include "sandbox/worker.hpp"
#include "server/media/bitmap.hpp"

namespace lockstep::media {
namespace {

constexpr std::chrono::seconds converterPatience{30};
constexpr size_t converterMemoryBytes = size_t{1} << 30;
/// The exit code of a refusal is this plus its `Fault`.
constexpr int firstFaultCode = 32;

Task<> feedConverter(sandbox::Streams& streams, const std::string& input, std::stop_token stop) {
  try {
    co_await streams.input->writeAll(input, stop);
  } catch (const Failure&) {
    // It has ended early, and its exit says why.
    co_return;
  }
  streams.input.reset();
}

std::string convertHere(std::string_view kind) {
  const std::string input = readAll(STDIN_FILENO, "the input");
  if (kind == "image") {
    loadImageLibraries(input);
    sandbox::confineWorker(converterMemoryBytes);
    const FittedImage image = fitImage(input, largestConverted);
    return fmt::format("{} {} {} {} {}\n{}", image.mimeType, image.size.width, image.size.height,
                       image.source.width, image.source.height, image.bytes);
  }
  const size_t urlEnd = input.find('\n');
  if (kind != "page" || urlEnd == std::string::npos)
    throw Failure(Fault::invalidArguments, "This option is for Lockstep's own use.");
  loadPageLibraries();
  sandbox::confineWorker(converterMemoryBytes);
  const auto [markdown, anchor, redirect] =
      markdownOf(std::string_view(input).substr(urlEnd + 1), input.substr(0, urlEnd));
  const std::string_view kept = utf8Prefix(markdown, largestConverted);
  return fmt::format("{}\n{}\n{}{}", anchor ? std::to_string(*anchor) : "",
                     firstLine(redirect, size_t{8} << 10), kept,
                     kept.size() < markdown.size() ? "\n[The rest is cut off.]" : "");
}

}  // namespace

Task<std::string> convert(std::string kind, std::string input, std::stop_token stop) {
  sandbox::Command command{.argv = {sandbox::ownProgram(), std::string(converterOption), kind},
                           .pipeInput = true,
                           .output = sandbox::Output::separate};
  if (const auto libraries = environmentVariable("LD_LIBRARY_PATH"))
    command.environment["LD_LIBRARY_PATH"] = *libraries;
  const std::unique_ptr<sandbox::Process> process = sandbox::startOnHost(command);
  sandbox::Captured done;
  const async::ScopeBody exchange = [&](async::TaskScope& scope) -> Task<> {
    scope.spawn(feedConverter(process->streams(), input, scope.token()));
    done = co_await sandbox::capture(*process, converterPatience, stop);
  };
  co_await async::withScope(stop, exchange);
  if (done.succeeded()) co_return std::move(done.output);
  if (done.timedOut) {
    throw Failure(Fault::tooLarge, fmt::format("The {} is too complex to read in {} seconds.", kind,
                                               converterPatience.count()));
  }
  const int fault = done.exit.code - firstFaultCode;
  if (fault >= 0 && fault <= static_cast<int>(Fault::ioError))
    throw Failure(static_cast<Fault>(fault), firstLine(done.errors, 1000));
  throw Failure(Fault::unsupported,
                fmt::format("The {} is too malformed or too complex to read.", kind));
}

Task<RenderedPage> convertPage(std::string url, std::string html, std::stop_token stop) {
  const std::string kind = "page";
  std::string input = fmt::format("{}\n{}", url, html);
  const std::string output = co_await convert(kind, std::move(input), std::move(stop));
  const size_t second = output.find('\n') + 1;
  const size_t third = output.find('\n', second) + 1;
  RenderedPage page{.markdown = output.substr(third),
                    .redirect = std::string(trim(output.substr(second, third - second)))};
  if (size_t anchor = 0;
      std::istringstream(output.substr(0, second)) >> anchor && anchor < page.markdown.size()) {
    page.anchor = anchor;
  }
  co_return page;
}

void runConverter(std::string_view kind) {
  int code = 0;
  try {
    writeAll(STDOUT_FILENO, convertHere(kind), "the output");
  } catch (const Failure& failure) {
    std::fputs(failure.what(), stderr);
    code = firstFaultCode + static_cast<int>(failure.fault());
  } catch (const std::exception&) {
    code = 1;
  }
  // Exit handlers would make calls that the process may no longer make.
  std::_Exit(code);
}

}  // namespace lockstep::media
