#include "server/tools/closed_files.hpp"

#include <algorithm>
#include <array>

#include "server/view/view.hpp"

namespace lockstep::tools {
namespace {

/// The same for files that one language server takes together.
std::string languageFamilyOf(const Path& file) {
  constexpr std::array<std::string_view, 4> families = {
      " .c .h .cc .cpp .cxx .c++ .hh .hpp .hxx .h++ .C .H .inl .ipp .tpp .m .mm .cu .cuh ",
      " .js .jsx .mjs .cjs .ts .tsx .mts .cts ", " .py .pyi ", " .ml .mli "};
  std::string extension = file.extension().native();
  if (extension.empty()) return file.filename().native();
  const std::string word = " " + extension + " ";
  for (const std::string_view family : families) {
    if (family.find(word) != std::string_view::npos) return std::string(family);
  }
  return extension;
}

}  // namespace

std::vector<ClosedFile> closedFilesAmong(const call::Call& call, const std::set<std::string>& names,
                                         const std::string& asked, const ShownFiles& shown) {
  edits::Files& files = call.view.files;
  std::set<std::string> languages = {languageFamilyOf(asked)};
  for (const workspace::Document& document : files.documents().all())
    languages.insert(languageFamilyOf(document.path));

  std::vector<ClosedFile> closed;
  for (const std::string& name : names) {
    if (!languages.contains(languageFamilyOf(name))) continue;
    ClosedFile file;
    try {
      file.path = files.locator.resolve(name);
    } catch (const Failure&) {
      continue;  // It is sensitive, or outside the workspace.
    }
    const Path absolute = file.path.absolute();
    std::error_code gone;
    file.written = std::filesystem::last_write_time(absolute, gone);
    const auto last = shown.find(absolute);
    if (gone || files.documents().find(absolute)) continue;
    if (last == shown.end() || last->second != file.written) closed.push_back(std::move(file));
  }
  std::ranges::stable_sort(closed, std::greater(), &ClosedFile::written);
  return closed;
}

}  // namespace lockstep::tools
