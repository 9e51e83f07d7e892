#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep::commands {

/// Keeps the start and the end of any amount of output.
class OutputBuffer {
 public:
  static constexpr size_t headBytes = size_t{12} << 10;
  static constexpr size_t tailBytes = size_t{20} << 10;
  /// How the line ends that stands for the middle.
  static constexpr std::string_view leftOut = " bytes left out ...]\n";

  struct Text {
    /// Valid UTF-8, with a line where bytes were left out.
    std::string text;
    uint64_t dropped = 0;
    /// Some bytes were not UTF-8.
    bool repaired = false;
    /// The line breaks before and after what was left out.
    size_t headLines = 0;
    size_t tailLines = 0;
  };

  void add(std::string_view bytes);
  /// If the middle is being left out already, counts these bytes in with it.
  void countSkipped(uint64_t bytes) { dropped_ += dropped_ > 0 ? bytes : 0; }
  /// What came since the last call. If `more` may follow, half a character waits for its rest.
  /// Less is kept if `mostBytes` says so.
  Text take(bool more, size_t mostBytes = headBytes + tailBytes);

 private:
  void shrinkTo(size_t bytes);

  std::string head_;
  std::string tail_;
  uint64_t dropped_ = 0;
};

/// Turns output into pieces of valid UTF-8 to show live, and thins out a flood, which nobody could
/// read and which would keep the loop busy.
class LiveOutput {
 public:
  using Clock = std::chrono::steady_clock;

  /// May be empty.
  std::string feed(std::string_view bytes, Clock::time_point now);
  std::string finish();

 private:
  std::string skippedNote();

  std::string unfinished_;
  size_t allowance_ = size_t{4} << 20;
  Clock::time_point refilled_;
  uint64_t skipped_ = 0;
};

}  // namespace lockstep::commands
