#include "server/commands/tool_home.hpp"

#include "base/text.hpp"
#include "sandbox/private_folder.hpp"
#include "server/secrets/values.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::commands {
namespace {

/// Maven takes a proxy with a password only from a settings file, and each command has its own
/// proxy. `mvn` and `mvnw` both run this first.
constexpr std::string_view mavenStartUp = R"sh(case "$HTTPS_PROXY $*" in
*" -s "* | *" --settings"*) ;;
http://*:*@127.0.0.1:*)
  lockstep_settings=$(mktemp)
  lockstep_login=${HTTPS_PROXY#http://}
  lockstep_login=${lockstep_login%@*}
  {
    echo '<settings><proxies>'
    for lockstep_scheme in http https; do
      echo "<proxy><id>$lockstep_scheme</id><protocol>$lockstep_scheme</protocol>
        <host>127.0.0.1</host><port>${HTTPS_PROXY##*:}</port>
        <username>${lockstep_login%%:*}</username><password>${lockstep_login#*:}</password>
        <nonProxyHosts>$(echo "$NO_PROXY" | tr , '|')</nonProxyHosts></proxy>"
    done
    echo '</proxies></settings>'
  } > "$lockstep_settings"
  set -- -s "$lockstep_settings" "$@"
  ;;
esac
)sh";

/// Without those that name a place, which commands could not write, or the user's own proxy.
std::string portableNpmSettings(const std::string& settings) {
  std::string kept;
  for (const std::string_view line : split(settings, '\n')) {
    const std::string_view name = trim(line.substr(0, line.find('=')));
    if (name.empty() || name == "cache" || name == "prefix" || name.ends_with("-dir") ||
        name.ends_with("proxy")) {
      continue;
    }
    kept.append(line).append("\n");
  }
  return kept;
}

}  // namespace

void writeToolSettings(const Path& userHome, const Path& privateHome) {
  sandbox::writeBeneath(privateHome, ".mavenrc", mavenStartUp);
  if (const std::optional<std::string> npm = workspace::readSmallFile(userHome / ".npmrc")) {
    sandbox::writeBeneath(privateHome, ".npmrc",
                          portableNpmSettings(secrets::withoutCredentialLines(*npm)));
  }
}

}  // namespace lockstep::commands
