#pragma once

#include <string_view>
#include <vector>

#include "workspace/text/lines.hpp"

/// The errors that let a model mend a patch without another read. `what` names the part of the
/// patch, such as "Edit 2 of src/a.c". Likeness only ever explains a failure: it never picks a
/// match.
namespace lockstep::workspace {

[[noreturn]] void throwNoMatch(std::string_view what, const Lines& file, const Lines& wanted);

/// `lines` count from 0.
[[noreturn]] void throwAmbiguous(std::string_view what, const Lines& file,
                                 const std::vector<size_t>& lines, std::string_view advice);

}  // namespace lockstep::workspace
