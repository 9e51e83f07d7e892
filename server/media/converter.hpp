#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "base/async/task.hpp"
#include "server/media/markdown.hpp"

/// Images and pages come from anywhere, and the C libraries that parse them abort on some. So each
/// is parsed by a confined process of its own: `lockstep --convert KIND`, from its standard input
/// to its standard output.
namespace lockstep::media {

inline constexpr std::string_view converterOption = "--convert";
/// The most that a converter makes.
inline constexpr size_t largestConverted = 1'000'000;

/// An `image` gives "MIMETYPE WIDTH HEIGHT SOURCEWIDTH SOURCEHEIGHT", a newline, and its bytes. A
/// `page` takes its URL, a newline and its HTML, and gives a line for its anchor, one for its
/// redirect, and Markdown. Throws what the converter did.
Task<std::string> convert(std::string kind, std::string input, std::stop_token stop);
Task<RenderedPage> convertPage(std::string url, std::string html, std::stop_token stop);

/// That process's `main`.
[[noreturn]] void runConverter(std::string_view kind);

}  // namespace lockstep::media
