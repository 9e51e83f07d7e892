#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// A shared library that is loaded on first use and never unloaded. Linking libcurl and libgit2
/// would load dozens of libraries before `main`, which takes longer than the rest of start-up.
///
/// Derive a struct that lists its functions with `LOCKSTEP_LIBRARY_FUNCTION` and starts the library
/// in its constructor. Reach it through `loaded`.
class DynamicLibrary {
 protected:
  /// Loads the first of the files that the loader finds. Throws `unsupported`, naming `package`.
  DynamicLibrary(const std::vector<std::string>& files, const std::string& package);

  /// Throws `unsupported` if the library lacks the symbol.
  void* symbol(const char* name) const;

 private:
  void* handle_ = nullptr;
  std::string package_;
};

/// Declares `member` as a pointer to the library's function `name`, with the type from its header.
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define LOCKSTEP_LIBRARY_FUNCTION(member, name) \
  decltype(::name)* member = reinterpret_cast<decltype(::name)*>(symbol(#name))
// NOLINTEND(bugprone-macro-parentheses)

/// The first call loads the library, which takes milliseconds, so make it off the event loop. If
/// that throws, the next call tries again. Safe from any thread.
template <typename Library>
const Library& loaded() {
  static const Library library;
  return library;
}

}  // namespace lockstep
