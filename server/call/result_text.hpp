#pragma once

#include <string>
#include <string_view>

#include "protocol/json.hpp"

namespace lockstep::call {

/// Builds the text that a model is shown for a result. A tool takes the members that it has words
/// for, and `finish` lists the rest, so nothing is lost when a result gains a member.
class ResultText {
 public:
  /// For a failure, the text starts with its code and message, and the members are its details.
  explicit ResultText(Json result);

  bool failed() const { return failed_; }
  /// Removes the member. Null if there is none.
  Json take(std::string_view name);

  /// Adds text as it is, on a line of its own.
  void add(std::string_view lines);
  /// Adds words of Lockstep's own, in brackets that set them apart from a file's or a command's.
  void remark(std::string_view words);
  /// Adds each member that is not empty, null or false, with its name.
  void addMembers(const Json& object);

  /// Never empty.
  std::string finish() &&;

 private:
  bool failed_;
  Json members_;
  std::string text_;
};

}  // namespace lockstep::call
