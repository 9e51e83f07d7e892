#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "server/config/settings.hpp"

/// Drafts whose turns run on another machine. The draft's own process stays the holder of its log
/// and its files, and a throwaway copy of both does the work there.
namespace lockstep::targets {

struct Cluster {
  std::optional<std::string> context;
  std::optional<std::string> space;
  std::string image;
  double cpus = 2;
  int64_t memoryMb = 4096;
  int64_t diskMb = 10240;
  Json podOverrides;

  bool operator==(const Cluster&) const = default;
};

/// One entry of the setting `targets`.
struct Target {
  std::string name;
  /// One of these two.
  std::string via;
  std::optional<Cluster> cluster;
  std::vector<std::string> setupCommands;
  std::chrono::seconds deadline = std::chrono::hours(4);
  std::chrono::seconds idleTimeout = std::chrono::minutes(5);

  /// Throws `notFound`, naming those that there are.
  static Target named(const config::Settings& settings, const std::string& name);
  bool operator==(const Target&) const = default;
};

}  // namespace lockstep::targets
