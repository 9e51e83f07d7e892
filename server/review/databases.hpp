#pragma once

#include <array>
#include <string>
#include <string_view>

/// SQLite keeps a database's latest changes in a log beside it. Either is damaged by a version of
/// the other that it was not written with, so undo treats them as one.
namespace lockstep::review {

inline constexpr std::array<std::string_view, 2> databaseLogSuffixes = {"-wal", "-journal"};

/// The database that a log of this name would belong to. For any other name, that name.
inline std::string_view databaseOf(std::string_view path) {
  for (const std::string_view suffix : databaseLogSuffixes) {
    if (path.ends_with(suffix)) return path.substr(0, path.size() - suffix.size());
  }
  return path;
}

/// Whether undoing `named` means `path` too. With no extension, `dream-journal` is likelier a
/// diary.
inline bool sharesDatabase(std::string_view path, std::string_view named) {
  return databaseOf(path) == databaseOf(named) &&
         (path == named || path.substr(path.rfind('/') + 1).find('.') != std::string_view::npos);
}

inline bool isDatabaseLog(std::string_view path) { return databaseOf(path).size() != path.size(); }

}  // namespace lockstep::review
