# shellcheck shell=bash
# The portable build: conda-forge's newest g++ and libraries, against the headers of glibc 2.28.

export TOOLCHAIN=$TOOLS/portable DEBIAN_ROOTS=$TOOLS/roots ARM64_ROOT=$TOOLS/roots/arm64

# install_toolchain: fills $TOOLCHAIN. Delete that folder to take newer versions.
install_toolchain() {
  local platform=linux-64 extra=$TOOLCHAIN/extra resize=stb_image_resize2
  [[ $(uname -m) != aarch64 ]] || platform=linux-aarch64
  [[ ! -f $TOOLCHAIN/complete || ! -f $extra/include/md4c.h ]] || return 0
  say "Installing from conda-forge into $TOOLCHAIN: g++ and the libraries"
  rm -rf "$TOOLCHAIN"
  # Later versions of RE2 load 37 libraries of Abseil before main.
  micromamba create -q -y -p "$TOOLCHAIN" -c conda-forge "gxx_$platform" "sysroot_$platform=2.28" \
    fmt cli11 nlohmann_json asio libcurl openssl libseccomp re2=2023.03.02 libgit2 libwebp-base \
    libutf8proc zlib bubblewrap patchelf >&2
  # This g++ would make whatever it links look for libraries here, on the user's machine too.
  sed -i 's/%{!static:-rpath [^}]*}//' "$TOOLCHAIN"/lib/gcc/*/*/specs

  # Lockstep uses system calls that are newer than this glibc, where the kernel has them.
  micromamba create -q -y -p "$extra/kernel" -c conda-forge "kernel-headers_$platform>=6.12" >&2
  mkdir -p "$extra"/{include/sys,lib}
  cp -r "$extra"/kernel/*-conda-linux-gnu/sysroot/usr/include/{linux,asm,asm-generic} "$extra/include"
  {
    echo '#include_next <sys/syscall.h>'
    sed -n 's/^#define __NR_\(\w*\) .*/#ifndef SYS_\1\n#define SYS_\1 __NR_\1\n#endif/p' \
      "$extra/include/asm-generic/unistd.h"
  } >"$extra/include/sys/syscall.h"

  # conda-forge lacks these four, so they are Debian's. Its libstb needs too new a glibc.
  cp -r /usr/include/{dtl,stb,gumbo.h,tag_enum.h,md4c.h} "$extra/include"
  cp -L "/usr/lib/$(uname -m)-linux-gnu"/lib{gumbo,md4c}.so.? "$extra/lib"
  [[ -f $extra/include/stb/$resize.h ]] || resize=stb_image_resize
  printf '#include <stb/%s.h>\n' stb_image stb_image_write "$resize" |
    "$TOOLCHAIN/bin/$(uname -m)-conda-linux-gnu-gcc" -x c - -shared -fPIC -O2 -I"$extra/include" \
      -fstack-protector-strong -DSTB_IMAGE_{,WRITE_,RESIZE_}IMPLEMENTATION -lm \
      -Wl,-soname,libstb.so.0,-z,relro,-z,now -o "$extra/lib/libstb.so.0"
  touch "$TOOLCHAIN/complete"
}

build_packages() {
  if on_macos || ! has apt-get || ! has micromamba; then
    say "Packages are made on Debian or Ubuntu, with micromamba on PATH. See docs/install.md."
    return 1
  fi
  install_build_tools
  install_python
  install_toolchain
  build_preset package build/package lockstep
  PYTHONPATH=$ROOT/scripts "$PYTHON" -B -m packages "$TOOLCHAIN" "$ROOT"/build/package{,s}
}

install_debian_roots() {
  local suite
  mkdir -p "$DEBIAN_ROOTS"
  for suite in bookworm trixie; do
    [[ ! -d $DEBIAN_ROOTS/$suite ]] || continue
    say "Installing with debootstrap into $DEBIAN_ROOTS/$suite"
    rm -rf "$DEBIAN_ROOTS/partial"
    unshare --mount debootstrap --variant=minbase "$suite" "$DEBIAN_ROOTS/partial" >/dev/null
    mv "$DEBIAN_ROOTS"/{partial,"$suite"}
  done
}

install_arm64_root() {
  local suite libraries=(libc6-dev libstdc++6 nlohmann-json3-dev libasio-dev libcurl4-openssl-dev
    libssl-dev libdtl-dev libcli11-dev libfmt-dev libseccomp-dev libre2-dev libgit2-dev libgumbo-dev
    libstb-dev libwebp-dev libutf8proc-dev libmd4c-dev)
  [[ ! -f $ARM64_ROOT/usr/include/md4c.h ]] || return 0
  say "Unpacking Debian's arm64 libraries into $ARM64_ROOT"
  suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  rm -rf "$ARM64_ROOT"{,.partial}
  mmdebstrap --quiet --variant=extract --architectures=arm64 --include="${libraries[*]}" "$suite" \
    "$ARM64_ROOT.partial"
  mv "$ARM64_ROOT"{.partial,}
}

# check_packages [PYTEST ARGUMENTS]
check_packages() {
  ((EUID == 0)) || { say "This makes Debian roots and enters them, so run it as root." && return 1; }
  build_packages
  install_test_tools
  install_packages 'debootstrap mmdebstrap debian-archive-keyring qemu-user g++-aarch64-linux-gnu' ''
  install_debian_roots
  install_arm64_root
  build_preset arm64 build/arm64 lockstep
  run_pytest tests/packages "$@"
}
