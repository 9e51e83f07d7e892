#pragma once

/// What Lockstep runs inside a container. It is POSIX shell, since an image may have nothing else.
namespace lockstep::sandbox::docker::scripts {

/// The container's main process. It obeys lines on its input and ends with them, so the container
/// cannot outlive the server. The outer shell only reaps orphans.
///
/// A command is known by the id of its first process, which is also its session's. `sweep` kills
/// every process that belongs to none of the listed commands, by session or by inherited variable.
inline constexpr const char* keeper = R"sh(
belongs() {
  case " $running " in *" $1 "*) return 0 ;; esac
  owner=$(tr '\0' '\n' <"$2/environ" | sed -n 's/^LOCKSTEP_COMMAND=//p')
  case " $running " in *" ${owner:-none} "*) return 0 ;; esac
  return 1
}
sweep() {
  again=1
  while [ "$again" ]; do
    again=
    [ "$running" ] || kill -9 -1
    for process in /proc/[0-9]*; do
      id=${process#/proc/}
      [ "$id" != 1 ] && [ "$id" != "$self" ] && read -r status <"$process/stat" || continue
      set -f; set -- ${status##*) }; set +f
      [ "$running" ] && belongs "$4" "$process" && continue
      kill -9 "$id" && [ "$1" != Z ] && again=1
    done
  done
}
serve() {
  read -r self rest </proc/self/stat
  while read -r verb tag running; do
    case $verb in
      signal) kill "-$tag" "-$running" ;;
      network) echo "$tag $(readlink /proc/self/ns/net) $(cat /proc/sys/kernel/random/boot_id)" ;;
      sweep) sweep; echo "$tag" ;;
      ping) echo "$tag" ;;
    esac
  done
}
exec 3<&0
serve <&3 2>/dev/null &
wait
)sh";

/// Starts a command: FOLDER PROGRAM ARGUMENT... Its first line of input is shell that sets the
/// variables, which so stay out of the host's process list. It reports, and runs the command only
/// if a second line follows, so a launch that is given up runs nothing.
inline constexpr const char* starter = R"sh(
lockstep_newline='
'
IFS= read -r lockstep_line || exit
eval "$lockstep_line"
cd "$1" 2>/dev/null || { echo no-folder; exit; }
shift
command -v -- "$1" >/dev/null || { echo no-program; exit; }
echo "ready $$"
read -r lockstep_line || exit
export LOCKSTEP_COMMAND=$$
unset OLDPWD
eval "$lockstep_line"
exec "$@"
)sh";

/// Runs $0 as a shell command.
inline constexpr const char* shell =
    R"sh(command -v bash >/dev/null && exec bash -c "$0"; exec /bin/sh -c "$0")sh";

/// Joins its input and output to the port $0 of the container's loopback.
inline constexpr const char* relay = R"sh(
command -v bash >/dev/null || exec nc 127.0.0.1 "$0"
exec bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$0" || exec 3<>"/dev/tcp/::1/$0" || exit
cat <&0 >&3 2>/dev/null &
exec cat <&3' "$0"
)sh";

}  // namespace lockstep::sandbox::docker::scripts
