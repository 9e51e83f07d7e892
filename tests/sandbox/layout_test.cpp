#include "sandbox/layout.hpp"

#include <doctest/doctest.h>

#include <array>

#include "base/text.hpp"

namespace lockstep::sandbox {
namespace {

std::string layoutOf(const Policy& policy, std::vector<Region> own = {}) {
  constexpr std::array names = {"replaced", "scaffold", "read", "write",
                                "guard",    "overlay",  "hide"};
  std::vector<std::string> lines;
  for (const Region& region : layOut(policy, std::move(own))) {
    lines.push_back(std::string(names.at(static_cast<size_t>(region.kind))) + " " +
                    region.path.native());
  }
  return join(lines, ", ");
}

TEST_CASE("a grant that adds nothing costs no region, and takes nothing away") {
  CHECK(layoutOf({.roots = {"/w"}, .read = {"/w/src", "/sdk", "/sdk/lib"}, .write = {"/w/out"}}) ==
        "read /sdk, write /w");
}

TEST_CASE("only what would be visible is hidden, and only what would be writable is guarded") {
  CHECK(layoutOf({.roots = {"/w"},
                  .protectedPaths = {"/w/.git", "/w/.git/hooks", "/elsewhere/hooks"},
                  .hidden = {"/w/.env", "/state"}}) == "write /w, hide /w/.env, guard /w/.git");
}

TEST_CASE("the deeper rule decides, and hiding beats any other rule for the same path") {
  CHECK(layoutOf({.roots = {"/w"},
                  .read = {"/w/.aws/config"},
                  .write = {"/w/.git/info"},
                  .protectedPaths = {"/w/.git", "/w/.env"},
                  .hidden = {"/w/.aws", "/w/.env"},
                  .overlays = {{"/copy", "/w/.env"}, {"/copy", "/w/.aws/credentials"}}}) ==
        "write /w, hide /w/.aws, read /w/.aws/config, hide /w/.env, guard /w/.git, "
        "write /w/.git/info");
}

TEST_CASE("a name that only starts like a folder's is not inside it") {
  CHECK(layoutOf({.roots = {"/w"}, .read = {"/w-docs"}, .hidden = {"/w/a", "/w.bak/a"}}) ==
        "write /w, hide /w/a, read /w-docs");
}

TEST_CASE("a read-only workspace stays so inside a writable folder") {
  CHECK(layoutOf({.roots = {"/p/w"}, .rootsWritable = false, .write = {"/p"}}) ==
        "write /p, guard /p/w");
}

TEST_CASE("the private home covers a real one that lies in a system folder") {
  const std::vector<Region> own = {{Region::Kind::readable, "/usr"},
                                   {Region::Kind::replaced, "/usr/home/me", "/private"}};
  CHECK(layoutOf({.roots = {"/usr/home/me/w"}, .toolchains = {"/usr/home/me/.nvm"}}, own) ==
        "read /usr, replaced /usr/home/me, read /usr/home/me/.nvm, write /usr/home/me/w");
}

}  // namespace
}  // namespace lockstep::sandbox
