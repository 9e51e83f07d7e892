#pragma once

#include <string>
#include <vector>

#include "server/secrets/redactor.hpp"
#include "server/tools/patch_plan.hpp"

/// What makes a patch ask in every mode, or keeps it from being written at all.
namespace lockstep::tools {

bool writesThroughHardLink(const PlannedFile& file);

/// A sentence for each protected, hard-linked or read-only file. Call it off the loop.
std::vector<std::string> cautionsFor(const PatchPlan& plan, const workspace::Roots& roots);
/// A sentence for each file in which the model's patch would destroy the user's work.
Task<std::vector<std::string>> objectionsTo(const PatchPlan& plan,
                                            edits::SessionVersions& versions);

/// Throws `denied` if the patch would write the mark of a redacted value in place of the value.
void requireSecretsKept(const PatchPlan& plan, const secrets::Redactor& redactor);

/// Throws `denied` if the patch would write a line back as `read_file` shortened it.
void requireLongLinesKept(const PatchPlan& plan);

}  // namespace lockstep::tools
