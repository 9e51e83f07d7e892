#include "sandbox/seatbelt.hpp"

#include <doctest/doctest.h>

#include <algorithm>

namespace lockstep::sandbox {
namespace {

SeatbeltProfile profileOf(const Policy& policy) {
  return seatbeltProfile(policy, {.home = "/state/home", .temporary = "/state/tmp"},
                         "/state/supervisor");
}

/// Where the profile has this rule for this path, or npos.
size_t findRule(const SeatbeltProfile& profile, const std::string& rule, const std::string& path) {
  for (const std::string& parameter : profile.parameters) {
    const size_t equals = parameter.find('=');
    if (parameter.substr(equals + 1) != path) continue;
    const size_t at =
        profile.text.find(rule + " (param \"" + parameter.substr(0, equals) + "\")))");
    if (at != std::string::npos) return at;
  }
  return std::string::npos;
}

TEST_CASE("a Seatbelt profile denies by default, and a denial follows the grant around it") {
  const SeatbeltProfile profile = profileOf({.roots = {"/w"},
                                             .protectedPaths = {"/w/.git"},
                                             .hidden = {"/w/api/.env"},
                                             .overlays = {{"/copy", "/w/a.c"}}});
  CHECK(profile.text.starts_with("(version 1)\n(deny default)\n"));
  const size_t grant =
      findRule(profile, "(allow file-read* file-map-executable file-write* (subpath", "/w");
  for (const size_t denial :
       {findRule(profile, "(deny file-write* (subpath", "/w/.git"),
        findRule(profile, "(deny file-write* (subpath", "/w/a.c"),
        findRule(profile, "(deny file-read* file-map-executable file-write* (subpath",
                 "/w/api/.env"),
        findRule(profile, "(deny file-write-unlink (literal", "/w/api")}) {
    CHECK(denial != std::string::npos);
    CHECK(denial > grant);
  }
  CHECK(std::ranges::count(profile.text, '(') == std::ranges::count(profile.text, ')'));
}

TEST_CASE("no path enters a Seatbelt profile's text") {
  const std::string hostile = "/w\")) (allow default) ;\n";
  const SeatbeltProfile profile = profileOf({.roots = {hostile}});
  CHECK(profile.text == profileOf({.roots = {"/w"}}).text);
  CHECK(findRule(profile, "file-write* (subpath", hostile) != std::string::npos);
}

TEST_CASE("a Seatbelt profile opens the network and the workspace only when the policy does") {
  CHECK(profileOf({.roots = {"/w"}}).text.find("remote ip") == std::string::npos);
  CHECK(profileOf({.roots = {"/w"}, .hostNetwork = true}).text.find("remote ip") !=
        std::string::npos);
  const SeatbeltProfile readOnly = profileOf({.roots = {"/w"}, .rootsWritable = false});
  CHECK(findRule(readOnly, "file-write* (subpath", "/w") == std::string::npos);
  CHECK(findRule(readOnly, "(allow file-read* file-map-executable (subpath", "/w") !=
        std::string::npos);
}

TEST_CASE("a Seatbelt profile has what builds need, and nothing that starts a program outside") {
  const std::string offline = profileOf({.roots = {"/w"}}).text;
  const std::string online = profileOf({.roots = {"/w"}, .hostNetwork = true}).text;
  for (const char* needed : {"(allow pseudo-tty)", "kern.grade_cputype", "__KMP_REGISTERED_LIB_"}) {
    CHECK(offline.find(needed) != std::string::npos);
  }
  for (const char* fetches : {"trustd", "ocspd", "SecurityServer"}) {
    CHECK(offline.find(fetches) == std::string::npos);
    CHECK(online.find(fetches) != std::string::npos);
  }
  for (const char* closed : {"launchservicesd", "lsopen", "appleevent", "cfprefsd", "pasteboard"}) {
    CHECK(online.find(closed) == std::string::npos);
  }
}

TEST_CASE("a Seatbelt profile opens a port of the loopback only in the direction granted") {
  const std::string text = profileOf({.roots = {"/w"}, .connectPorts = {5432}}).text;
  CHECK(text.find(R"((allow network-outbound (remote ip "localhost:5432")))") != std::string::npos);
  CHECK(text.find("local ip") == std::string::npos);
  CHECK(profileOf({.roots = {"/w"}, .listenPorts = {0}}).text.find("remote ip") ==
        std::string::npos);
}

}  // namespace
}  // namespace lockstep::sandbox
