#pragma once

#include <string>
#include <string_view>
#include <vector>

/// Unicode spells "é" as one character or as two. A model writes one, and a file may have either.
/// These load utf8proc for text beyond ASCII, so call them off the loop.
namespace lockstep::workspace {

/// NFD. Where utf8proc is not installed, the text as it is.
std::string decomposed(std::string_view text);

/// The same for names that differ only in case or composition. Without utf8proc, only for ASCII.
std::string caseFolded(std::string_view name);

/// The parts of `text` that are `wanted` in another spelling, in order and apart from each other.
std::vector<std::string_view> findEquivalents(std::string_view text, std::string_view wanted);

/// Composed if the sample is, and otherwise decomposed.
std::string inFormOf(std::string_view sample, std::string_view text);

/// `text`, which replaces `quoted`, in the spelling of `found`, which is what the file has for it.
std::string respelled(std::string_view text, std::string_view quoted, std::string_view found);

/// How many cells of a terminal the text takes. Without utf8proc, one for each character.
size_t columnsOf(std::string_view text);

/// Such as "U+00A0", for the UTF-8 character that the text starts with.
std::string codePointName(std::string_view text);

}  // namespace lockstep::workspace
