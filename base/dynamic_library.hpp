#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// A shared library loaded on first use, and never unloaded. Linking libcurl and libgit2 would load
/// dozens of libraries before `main`, which takes longer than the rest of start-up.
class DynamicLibrary {
 public:
  /// Loads the first of the files that the loader finds. Throws `unsupported`, naming `package`.
  DynamicLibrary(const std::vector<std::string>& files, const std::string& package);

  /// `Function` is the function's type, as in `decltype(curl_easy_init)`.
  template <typename Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  void* handle_ = nullptr;
  std::string package_;
};

}  // namespace lockstep
