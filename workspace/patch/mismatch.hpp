#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "workspace/text/lines.hpp"

/// The errors that let a model mend a patch without another read. `what` names the part of the
/// patch, such as "Edit 2 of src/a.c". Likeness only ever explains a failure: it never picks a
/// match.
namespace lockstep::workspace {

/// `start` is the line where it nearly matched, if that is known.
[[noreturn]] void throwNoMatch(std::string_view what, const Lines& file, const Lines& wanted,
                               std::optional<size_t> start = std::nullopt);

/// Each match starts at one of `lines`, which count from 0, and is `length` lines long.
[[noreturn]] void throwAmbiguous(std::string_view what, const Lines& file,
                                 const std::vector<size_t>& lines, size_t length,
                                 std::string_view advice);

}  // namespace lockstep::workspace
