#include <fcntl.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/private_folder.hpp"
#include "server/drafts/overlay.hpp"

namespace lockstep::drafts {
namespace {

constexpr const char* opaqueAttribute = "user.overlay.opaque";
constexpr uint32_t keptCapabilities = (1U << CAP_SYS_ADMIN) | (1U << CAP_DAC_OVERRIDE);

/// Set before there is a second thread. Root mounts without one, and keeps what it has.
bool hasOwnUserNamespace = false;

[[noreturn]] void refuseOverlay(std::string_view why) {
  throw Failure(Fault::unsupported, fmt::format("This workspace cannot have a draft. {}", why));
}

[[noreturn]] void refuseNamespaces(std::string_view step) {
  const std::string reason = std::generic_category().message(errno);
  refuseOverlay(fmt::format(
      "The system does not let Lockstep {} ({}). Drafts need Linux 5.12 or later, with user "
      "namespaces. On Ubuntu 24.04, give lockstep an AppArmor profile that allows \"userns\"; a "
      "container must allow them too.",
      step, reason));
}

bool setCapabilities(uint32_t effective) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{{{effective, keptCapabilities, 0}, {}}};
  return ::syscall(SYS_capset, &header, sets.data()) == 0;
}

void enterNamespaces() {
  const uid_t user = ::geteuid();
  const gid_t group = ::getegid();
  if (user != 0 || ::unshare(CLONE_NEWNS) != 0) {
    if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) refuseNamespaces("make a user namespace");
    hasOwnUserNamespace = true;
    for (const auto& [name, text] : {std::pair("setgroups", std::string("deny")),
                                     std::pair("uid_map", fmt::format("{0} {0} 1", user)),
                                     std::pair("gid_map", fmt::format("{0} {0} 1", group))}) {
      const Fd file(::open((Path("/proc/self") / name).c_str(), O_WRONLY | O_CLOEXEC));
      if (!file || ::write(file.get(), text.data(), text.size()) < 0)
        refuseNamespaces("set up a user namespace");
    }
  }
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0)
    refuseNamespaces("have mounts of its own");
}

void bindReadOnly(const Path& source, const Path& target) {
  // As `struct mount_attr` and AT_RECURSIVE, which older C libraries lack.
  const std::array<uint64_t, 4> readOnly = {MS_RDONLY, 0, 0, 0};
  constexpr unsigned recursive = 0x8000;
  if (::mount(source.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr) != 0 ||
      ::syscall(SYS_mount_setattr, AT_FDCWD, target.c_str(), recursive, readOnly.data(),
                sizeof readOnly) != 0) {
    if (errno == ENOENT) refuseOverlay(fmt::format("{} no longer exists.", source.native()));
    refuseNamespaces("mount " + source.native());
  }
}

void mountOverlay(const Overlay& overlay) {
  // A volatile overlay leaves a mark there that refuses the next mount.
  sandbox::removeTree(overlay.work());
  makePrivateFolders(overlay.work());
  // By descriptor, since a comma or a colon in a path would separate the options.
  const auto open = [](const Path& layer) { return openFile(layer, O_PATH | O_DIRECTORY); };
  const std::array layers = {open(overlay.start()), open(overlay.real()), open(overlay.upper()),
                             open(overlay.work())};
  // Without `volatile`, ending the process would wait for the whole disk to be synced.
  const std::string options = fmt::format(
      "userxattr,volatile,index=off,xino=on,lowerdir={0}{1}:{0}{2},upperdir={0}{3},workdir={0}{4}",
      "/proc/self/fd/", layers[0].get(), layers[1].get(), layers[2].get(), layers[3].get());
  if (::mount("lockstep-draft", overlay.target.c_str(), "overlay", 0, options.c_str()) == 0) return;
  if (errno == EPERM || errno == EACCES) refuseNamespaces("mount an overlay");
  const std::string reason = std::generic_category().message(errno);
  refuseOverlay(fmt::format(
      "No overlay can be mounted on {} ({}). That needs Linux 5.12 or later, a disk that tells "
      "upper case from lower, and LOCKSTEP_HOME on a local file system such as ext4, XFS or Btrfs.",
      overlay.target.native(), reason));
}

/// The mount table writes white space and backslashes as three octal digits.
std::string unescapeMountPoint(std::string_view text) {
  std::string path;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\\' || at + 3 >= text.size()) {
      path += text[at];
      continue;
    }
    path += static_cast<char>(std::stoi(std::string(text.substr(at + 1, 3)), nullptr, 8));
    at += 3;
  }
  return path;
}

}  // namespace

void requireOverlays(const Overlay& overlay) {
  const std::string& target = overlay.target.native();
  if (isWithin(overlay.folder, overlay.target)) {
    refuseOverlay(
        fmt::format("Lockstep's state folder lies inside {}. Open the project's own "
                    "folder, or set LOCKSTEP_HOME to a folder outside it.",
                    target));
  }
  const std::string table = readFileIfPresent("/proc/self/mountinfo").value_or("");
  for (const std::string_view line : split(table, '\n')) {
    const std::vector<std::string_view> fields = split(line, ' ');
    const Path point = fields.size() > 4 ? unescapeMountPoint(fields[4]) : "";
    if (point != overlay.target && isWithin(point, overlay.target)) {
      refuseOverlay(
          fmt::format("{} is a mount point, which an overlay on {} would not show. "
                      "Unmount it, or use an ordinary session.",
                      point.native(), target));
    }
  }
  struct stat owner{};
  if (::geteuid() != 0 && ::stat(target.c_str(), &owner) == 0 &&
      (owner.st_uid != ::geteuid() || owner.st_gid != ::getegid())) {
    refuseOverlay(
        fmt::format("A draft can change only files of your own user and primary group, "
                    "and {} has another owner or group. Change that with chown, or start "
                    "your editor under that group with sg.",
                    target));
  }
  makePrivateFolders(overlay.folder);
  struct statfs disk{};
  constexpr uint32_t overlayMagic = 0x794c7630;
  if ((::statfs(overlay.folder.c_str(), &disk) == 0 &&
       static_cast<uint32_t>(disk.f_type) == overlayMagic) ||
      ::setxattr(overlay.folder.c_str(), "user.lockstep", "", 0, 0) != 0) {
    refuseOverlay(
        "The file system of Lockstep's state folder cannot hold an overlay's changes. Set "
        "LOCKSTEP_HOME to a folder on ext4, XFS or Btrfs; in a container, to a volume.");
  }
}

void enterOverlays(std::vector<Overlay> overlays, const std::optional<Path>& readOnly) {
  std::error_code gone;
  const Path workingFolder = std::filesystem::current_path(gone);
  enterNamespaces();
  for (const Overlay& overlay : overlays) {
    // A backup may have left out the empty ones.
    for (const Path& layer : {overlay.real(), overlay.start(), overlay.upper()})
      makePrivateFolders(layer);
    bindReadOnly(overlay.target, overlay.real());
  }
  if (readOnly) bindReadOnly(*readOnly, *readOnly);
  // A worktree may lie inside its git directory.
  std::ranges::sort(overlays, {}, &Overlay::target);
  for (const Overlay& overlay : overlays) mountOverlay(overlay);
  // Until then, it is the real folder of that name.
  if (::chdir(workingFolder.c_str()) != 0 && ::chdir("/") != 0)
    throwSystemError("Cannot leave the real workspace");
  if (hasOwnUserNamespace && !setCapabilities(0)) throwSystemError("Cannot give up capabilities");
}

Privilege::Privilege() {
  if (hasOwnUserNamespace) setCapabilities(keptCapabilities);
}

Privilege::~Privilege() {
  if (hasOwnUserNamespace) setCapabilities(0);
}

void forgetLookups(const Path& target) {
  // FSPICK_CLOEXEC and FSCONFIG_CMD_RECONFIGURE. A reconfiguration drops unused entries first.
  constexpr unsigned closeOnExec = 1;
  constexpr unsigned reconfigure = 7;
  const Fd context(static_cast<int>(::syscall(SYS_fspick, AT_FDCWD, target.c_str(), closeOnExec)));
  if (!context || ::syscall(SYS_fsconfig, context.get(), reconfigure, nullptr, nullptr, 0) != 0)
    throwSystemError("Cannot refresh the draft's view");
}

bool isOpaque(int folder) {
  char value = 0;
  return ::fgetxattr(folder, opaqueAttribute, &value, 1) == 1 && value == 'y';
}

void makeOpaque(int folder) {
  if (::fsetxattr(folder, opaqueAttribute, "y", 1, 0) != 0)
    throwSystemError("Cannot mark a folder of the draft");
}

void makeWhiteout(int folder, const std::string& name) {
  if (::mknodat(folder, name.c_str(), S_IFCHR, 0) != 0 && errno != EEXIST)
    throwSystemError("Cannot hide a file from the draft");
}

}  // namespace lockstep::drafts
