#include "server/tools/patch_specs.hpp"

#include "base/text.hpp"

namespace lockstep::tools {
namespace {

constexpr std::string_view patchPurpose =
    "Create, edit, move or delete files. Everything in one call is applied together, or nothing "
    "is.\n\n";

constexpr std::string_view filesForm =
    R"(Give `files`, with one entry for each file: its `path`, and one of `edits`, `content` or `delete`. Add `moveTo` to move it.
Prefer `edits` for an existing file. They apply in order. Each `old` must be copied exactly, indentation included, and must occur once: quote just enough lines to be unique. `content` replaces an existing file only if you have read it.)";

constexpr std::string_view envelopeForm = R"(Give `patch`, in this format:

*** Begin Patch
*** Add File: path
+each line of the new file
*** Delete File: path
*** Update File: path
*** Move to: new path (optional)
@@ a line above the change, such as its function's first (optional)
 context
-old line
+new line
*** End Patch

Give about three lines of context on each side, with the file's own indentation. Each `@@` section must match in one place.)";

constexpr std::string_view digestsForPrograms = R"(

Or give `patch`, in the `*** Begin Patch` format.

A `digest` names the version that is being changed, as read_file gives it; its first 12 digits are enough, and null means a new file. A program must give one for each entry of `files`, and in `digests` for each existing file that `patch` touches.)";

constexpr std::string_view staleAdvice = R"(

The user may be typing in the same file. Then the call fails with `stale` and changes nothing. The error has a diff of their changes: keep those, and send the patch again.)";

constexpr std::string_view applyPatchSchema = R"({
  "type": "object",
  "properties": {
    "files": {
      "type": "array",
      "items": {
        "type": "object",
        "properties": {
          "path": {"type": "string", "description": "Relative to the workspace root, or absolute."},
          "digest": {"type": ["string", "null"], "description": "From read_file or the last patch. Null for a new file."},
          "edits": {
            "type": "array",
            "items": {
              "type": "object",
              "properties": {
                "old": {"type": "string", "description": "The exact text to replace."},
                "new": {"type": "string"},
                "all": {"type": "boolean", "description": "Replace every occurrence."}
              },
              "required": ["old", "new"]
            }
          },
          "content": {"type": "string", "description": "The whole text, for a new file or a full rewrite."},
          "delete": {"type": "boolean"},
          "moveTo": {"type": "string", "description": "The file's new path."}
        },
        "required": ["path"]
      }
    },
    "patch": {"type": "string", "description": "From *** Begin Patch to *** End Patch, with *** Add File:, *** Update File: and *** Delete File: sections."},
    "digests": {
      "type": "object",
      "additionalProperties": {"type": ["string", "null"]},
      "description": "Path to digest, for each file that `patch` updates or deletes, or that a move overwrites."
    }
  }
})";

call::ToolSpec makePatchSpec(std::string_view form, Json schema) {
  return {"apply_patch", std::string(patchPurpose).append(form).append(staleAdvice),
          std::move(schema)};
}

call::ToolSpec specOfForm(const std::string& member, std::string_view form) {
  Json property = wholePatchSpec().inputSchema["properties"][member];
  if (member == "files") property.edit("items").edit("properties").erase("digest");
  Json schema{{"type", "object"}};
  schema.edit("properties").set(member, std::move(property));
  schema.edit("required").push(member);
  return makePatchSpec(form, std::move(schema));
}

/// OpenAI's models, under whatever name a gateway gives them.
bool writesEnvelopes(std::string_view model) {
  const std::string name = asciiLower(model.substr(model.rfind('/') + 1));
  const bool oSeries = name.size() >= 2 && name[0] == 'o' && name[1] >= '1' && name[1] <= '9';
  return oSeries || name.find("gpt-") != std::string::npos ||
         name.find("codex") != std::string::npos;
}

}  // namespace

const call::ToolSpec& wholePatchSpec() {
  static const call::ToolSpec spec = makePatchSpec(
      std::string(filesForm).append(digestsForPrograms), Json::parse(applyPatchSchema));
  return spec;
}

const call::ToolSpec& patchSpecFor(std::string_view model) {
  static const call::ToolSpec envelope = specOfForm("patch", envelopeForm);
  static const call::ToolSpec files = specOfForm("files", filesForm);
  return writesEnvelopes(model) ? envelope : files;
}

}  // namespace lockstep::tools
