#pragma once

#include <optional>

#include "base/files.hpp"
#include "protocol/json.hpp"

/// The files that record merges are JSON objects with one version between them, in `format`.
namespace lockstep::drafts {

/// The text to store for that object.
std::string withMergeFormat(Json record);
/// Nothing if the file is missing or damaged. Throws `unsupported` if a later release wrote it.
/// It blocks.
std::optional<Json> readMergeRecord(const Path& file);

}  // namespace lockstep::drafts
