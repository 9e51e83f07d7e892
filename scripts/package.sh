# shellcheck shell=bash
# The portable build: conda-forge's newest g++ and libraries, against the headers of glibc 2.28.

TOOLCHAIN=$TOOLS/portable
export TOOLCHAIN

# install_toolchain: fills $TOOLCHAIN. Delete that folder to take newer versions.
install_toolchain() {
  local platform=linux-64 extra=$TOOLCHAIN/extra
  [[ $(uname -m) != aarch64 ]] || platform=linux-aarch64
  [[ ! -f $TOOLCHAIN/complete ]] || return 0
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

  # conda-forge lacks these three, so they are Debian's. Its libstb needs too new a glibc.
  cp -r /usr/include/{dtl,stb,gumbo.h,tag_enum.h} "$extra/include"
  cp -L "/usr/lib/$(uname -m)-linux-gnu"/libgumbo.so.? "$extra/lib"
  (cd "$extra/include" && printf '#include <%s>\n' stb/stb_image{,_write,_resize*}.h) |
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
  PYTHONPATH=$ROOT/scripts "$PYTHON" -B -m packages "$ROOT/build/package" "$ROOT/build/packages"
}
