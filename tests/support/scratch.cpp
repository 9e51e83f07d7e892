#include "tests/support/scratch.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "base/text.hpp"

namespace lockstep::testing {
namespace {

Path dataRoot() { return environmentVariable("LOCKSTEP_TEST_DATA").value_or("/nonexistent"); }

}  // namespace

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "lockstep-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throwSystemError("Cannot make a scratch folder");
  path_ = std::filesystem::canonical(name);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path Scratch::write(const Path& name, std::string_view bytes) const {
  Path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  writeAll(openFile(file, O_WRONLY | O_CREAT | O_TRUNC).get(), bytes, file.native());
  return file;
}

std::string Scratch::read(const Path& name) const {
  return readAll(openFile(path_ / name, O_RDONLY).get(), name.native());
}

Path testData(const Path& folder) {
  if (std::filesystem::is_directory(dataRoot() / folder)) return dataRoot() / folder;
  throw Failure(Fault::notFound,
                fmt::format("$LOCKSTEP_TEST_DATA/{} is absent. To go without it in CI, set that "
                            "variable to `none`.",
                            folder.string()));
}

bool NeedsData::skips(std::string_view test) const {
  const bool required = !environmentVariable("CI").value_or("").empty() && dataRoot() != "none";
  if (required || std::filesystem::is_directory(dataRoot() / folder)) return false;
  fmt::print("SKIPPED {}: $LOCKSTEP_TEST_DATA/{} is absent\n", test, folder);
  return true;
}

}  // namespace lockstep::testing
