# shellcheck shell=bash disable=SC2034
# What ./dev needs, and how to get it: apt on Debian and Ubuntu, Homebrew on macOS.

TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/lockstep-dev

say() { printf 'dev: %s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null; }
on_macos() { [[ $(uname) == Darwin ]]; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    say "This needs root, and there is no sudo. Run it as root, then try again: $*"
    return 1
  fi
}

apt_has() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# Empty package lists are normal on a fresh machine.
apt_update_once() {
  [[ -n ${APT_UPDATED:-} ]] || as_root apt-get update -qq >&2 || return
  APT_UPDATED=1
}

apt_install() {
  local package missing=()
  for package; do apt_has "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  say "Installing with apt: ${missing[*]}"
  apt_update_once || return
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

brew_install() {
  local package installed missing=()
  has brew || { say "Install Homebrew first: https://brew.sh" && return 1; }
  installed=$(brew list --formula -1)
  for package; do grep -qxF "$package" <<<"$installed" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  say "Installing with Homebrew: ${missing[*]}"
  brew install "${missing[@]}" >&2
}

# install_packages 'APT PACKAGES' 'HOMEBREW FORMULAE'
# shellcheck disable=SC2086
install_packages() {
  if on_macos; then
    brew_install $2
  elif has apt-get; then
    apt_install $1
  else
    say "There is no apt here. If something is missing, install your system's names for: $1"
  fi
}

# install_program PROGRAM 'APT PACKAGES' 'HOMEBREW FORMULAE'. A test names what it had to skip.
install_program() {
  has "$1" || install_packages "$2" "$3" || say "Going on without $1."
}

# install_from_conda PACKAGE PROGRAM: for what apt lacks or has too old. Needs micromamba.
install_from_conda() {
  local prefix=$TOOLS/$1
  if [[ ! -x $prefix/bin/$2 ]]; then
    has micromamba || { say "Going on without $2: put it on PATH, or install micromamba." && return; }
    say "Installing from conda-forge into $prefix: $1"
    micromamba create -q -y -p "$prefix" -c conda-forge "$1" >&2 || say "Going on without $2."
  fi
  # Last, so that the environment's own node and openssl do not replace the user's.
  export PATH=$PATH:$prefix/bin
}

# put_first PACKAGE PROGRAM...: from conda-forge, ahead of the system's, which is too old.
put_first() {
  local program
  install_from_conda "$1" "$2"
  mkdir -p "$TOOLS/bin"
  for program in "${@:2}"; do ln -sf "$TOOLS/$1/bin/$program" "$TOOLS/bin/$program"; done
  export PATH=$TOOLS/bin:$PATH
}

install_neovim() {
  if on_macos; then
    install_program nvim '' neovim
  elif ! nvim --clean --headless -c 'if has("nvim-0.11") | q | else | cq | endif' 2>/dev/null; then
    put_first nvim nvim
  fi
}

# ESLint and VS Code's packager need 20.19. The other tests get by with Debian 12's 18.
node_is_recent() { has node && printf 'v20.19\n%s\n' "$(node --version)" | sort -C -V; }

install_node() {
  if ! node_is_recent && ! on_macos && has micromamba; then put_first nodejs node npm; fi
  install_program npm 'nodejs npm' node
}

# install_node_modules FOLDER
install_node_modules() {
  install_node
  has npm || return 0
  [[ $1/package-lock.json -nt $1/node_modules/.package-lock.json ]] || return 0
  say "Installing with npm into $1/node_modules"
  (cd "$1" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2)
}

install_build_tools() {
  install_packages \
    'g++ cmake ninja-build ccache pkg-config git ca-certificates bubblewrap nlohmann-json3-dev
     libasio-dev libcurl4-openssl-dev libssl-dev libdtl-dev doctest-dev libcli11-dev libfmt-dev
     libseccomp-dev libre2-dev libgit2-dev libgumbo-dev libstb-dev libwebp-dev libutf8proc-dev
     libmd4c-dev' \
    'cmake ninja ccache pkgconf nlohmann-json asio curl openssl@3 doctest cli11 fmt re2 libgit2
     gumbo-parser webp utf8proc md4c'
  on_macos || return 0
  if [[ ! -d $TOOLS/dtl ]]; then
    say "Homebrew has no dtl; cloning it into $TOOLS/dtl"
    git clone -q --depth 1 --branch v1.20 https://github.com/cubicdaiya/dtl "$TOOLS/dtl"
  fi
  if [[ ! -d $TOOLS/include/stb ]]; then
    say "Homebrew has no stb; cloning its headers into $TOOLS/include/stb"
    git clone -q --depth 1 https://github.com/nothings/stb "$TOOLS/include/stb"
  fi
  export CMAKE_INCLUDE_PATH=$TOOLS/dtl:$TOOLS/include
}

install_python() {
  install_packages python3 python3
  # The system's own, which is the one that sees the modules from apt.
  PYTHON=python3
  if ! on_macos && [[ -x /usr/bin/python3 ]]; then PYTHON=/usr/bin/python3; fi
}

# install_python_modules 'APT PACKAGES' 'PIP PACKAGES'
# shellcheck disable=SC2086
install_python_modules() {
  install_python
  if has apt-get; then
    apt_install $1
    return
  fi
  [[ -d $TOOLS/python ]] || "$PYTHON" -m venv "$TOOLS/python"
  PYTHON=$TOOLS/python/bin/python3
  "$PYTHON" -m pip show -q $2 2>/dev/null && return
  say "Installing with pip into $TOOLS/python: $2"
  "$PYTHON" -m pip install -q $2
}

install_editors() {
  install_program emacs emacs-nox emacs
  install_program tmux tmux tmux
  install_neovim
  # The language server behind the editors' definition, references and rename.
  install_program clangd clangd llvm
  if on_macos; then
    install_program hx '' helix
    return
  fi
  # Emacs packages whose commands an edit must wait for, and Eglot, which Emacs 28 lacks.
  install_packages 'elpa-company elpa-evil elpa-iedit elpa-yasnippet elpa-eglot' '' ||
    say "Going on without them."
  install_program chromium 'chromium fonts-dejavu-core fonts-noto-color-emoji' ''
  has hx || install_from_conda helix hx
  has code-server || install_from_conda code-server code-server
}

# apt would start the server for the whole network, unless this file is there. The tests run their
# own, on loopback.
install_ssh() {
  if ! on_macos && has apt-get && [[ ! -x /usr/sbin/sshd ]]; then
    { as_root sh -c 'mkdir -p /etc/ssh && touch /etc/ssh/sshd_not_to_be_run' &&
      apt_install openssh-server; } || say "Going on without sshd."
  fi
  install_program ssh openssh-client openssh
}

install_test_tools() {
  install_python_modules 'python3-pytest python3-pytest-xdist python3-jsonschema python3-venv
    python3-pil' 'pytest pytest-xdist jsonschema pillow'
  # What the sandbox must not break, and what the proxy must serve.
  install_packages 'make zsh curl openssl iproute2 procps attr dpkg-dev file groff-base' ''
  install_program clang-format clang-format clang-format
  install_program go golang-go go
  install_program cargo cargo rust
  on_macos || install_packages 'podman runc runsc busybox-static' '' || say "Going on without podman."
  install_ssh
  install_packages 'exfatprogs exfat-fuse' '' || say "Going on without a disk that ignores case."
  # Reftable and relative worktrees need git 2.48.
  [[ -z ${LOCKSTEP_TEST_TOOLS:-} ]] || on_macos || install_from_conda git git
  install_editors
  install_all_node_modules
}

# install_work_tools FOLDER: what people run in the sandbox, and is too large or slow for CI.
install_work_tools() {
  chmod 755 "$1"
  install_program mvn maven maven
  install_program git-lfs git-lfs git-lfs
  install_program black black black
  npm install --global --prefix "$1" --ignore-scripts --no-audit --no-fund pnpm@10 prettier@3 >&2
  export PATH=$1/bin:$PATH
  has uv || TOOLS=$1 install_from_conda uv uv
}

install_cluster_tools() {
  local prefix=$TOOLS/kubernetes program
  install_python_modules 'python3-pytest python3-pytest-xdist' 'pytest pytest-xdist'
  install_packages 'containerd runc containernetworking-plugins podman busybox-static iproute2
    openssl procps' ''
  if [[ ! -x $prefix/bin/kubelet ]]; then
    has micromamba || { say "Kubernetes comes from conda-forge. Install micromamba." && return 1; }
    say "Installing from conda-forge into $prefix: Kubernetes 1.34 and etcd"
    micromamba create -q -y -p "$prefix" -c conda-forge kubernetes-{server,node,client}=1.34 etcd >&2
  fi
  mkdir -p "$prefix/chosen"
  for program in etcd kubectl kubelet kube-{apiserver,controller-manager,scheduler}; do
    ln -sf "$prefix/bin/$program" "$prefix/chosen/$program"
  done
  export PATH=$prefix/chosen:$PATH
}

install_all_node_modules() {
  local lock
  for lock in "$ROOT"/package-lock.json "$ROOT"/tests/package-lock.json; do
    [[ ! -f $lock ]] || install_node_modules "$(dirname "$lock")"
  done
}

install_lint_tools() {
  install_build_tools
  install_python_modules 'flake8 mypy' 'flake8 mypy'
  install_packages 'clang-format-19 clang-tidy-19 shellcheck lua-check' 'llvm@19 shellcheck luacheck'
  CLANG_FORMAT=clang-format-19 CLANG_TIDY=clang-tidy-19
  if on_macos; then
    CLANG_FORMAT=$(brew --prefix llvm@19)/bin/clang-format
    CLANG_TIDY=$(brew --prefix llvm@19)/bin/clang-tidy
  fi
  install_program emacs emacs-nox emacs
  install_neovim
  has lua-language-server || install_from_conda lua-language-server lua-language-server
  has actionlint || install_from_conda actionlint actionlint
  install_all_node_modules
}

# The system's RE2 is built for libstdc++. Debian 12's is the last that needs no Abseil.
install_re2_for_libcxx() {
  local prefix=$TOOLS/re2-libcxx key=/usr/share/keyrings/debian-archive-keyring.gpg
  export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
  [[ ! -f $prefix/lib/libre2.a ]] || return 0
  install_packages 'debian-archive-keyring dpkg-dev make python3-six unicode-data' ''
  say "Building Debian's source of RE2 for libc++ in $prefix"
  rm -rf "$prefix"
  mkdir -p "$prefix"/source/{lists/partial,parts}
  (
    cd "$prefix/source" || exit
    echo "deb-src [signed-by=$key] http://deb.debian.org/debian bookworm main" >source.list
    apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/source.list" -o "Dir::Etc::SourceParts=$PWD/parts"
      -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
    "${apt[@]}" update
    "${apt[@]}" source re2
    PATH=/usr/bin:$PATH make -s -C re2-*/ static-install prefix="$prefix" REBUILD_TABLES=1 \
      CXX=clang++-19 CXXFLAGS='-stdlib=libc++ -fPIC -w'
  ) >&2
  rm -r "$prefix/source"
}

install_bench_tools() {
  install_python
  install_packages 'ripgrep iproute2 strace' ripgrep
  install_ssh
  install_program emacs emacs-nox emacs
}

# Sets CODEX to the native binary: npm's launcher would add Node.js to its times.
install_codex() {
  if [[ ! -d $TOOLS/codex/node_modules ]]; then
    install_node
    say "Installing with npm into $TOOLS/codex: @openai/codex"
    npm install --prefix "$TOOLS/codex" --ignore-scripts --no-audit --no-fund @openai/codex@0.177 >&2
  fi
  CODEX=$(find "$TOOLS/codex/node_modules" -type f -path '*/vendor/*/bin/codex')
  export CODEX
}
