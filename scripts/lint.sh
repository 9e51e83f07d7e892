# shellcheck shell=bash
# The checks of `./dev lint`. All of them run, and each that fails is named at the end.

lint_cpp_format() { sources '*.cpp' '*.hpp' | xargs "$CLANG_FORMAT" --dry-run --Werror; }

lint_cpp() {
  cmake -S "$ROOT" --preset release --log-level=WARNING >/dev/null &&
    "$PYTHON" -B scripts/tidy.py "$CLANG_TIDY" build "$TOOLS/tidy"
}

lint_shell() { sources dev .ci/run '*.sh' '*.bash' | xargs shellcheck -x; }

lint_python() {
  "$PYTHON" -m flake8 . &&
    sources 'scripts/*.py' 'examples/*.py' ':!scripts/demo_project' | xargs "$PYTHON" -m mypy
}

lint_workflows() {
  if has actionlint; then actionlint; else skip_check workflows actionlint; fi
}

lint_guard() { "$PYTHON" -B scripts/guard.py .; }

# skip_check NAME NEED: in CI, a failure.
skip_check() {
  say "SKIPPED $1: it needs $2"
  [[ -z ${CI:-} ]]
}

lint_typescript() {
  if node_is_recent; then
    npm run --silent lint
  else
    skip_check typescript 'Node.js 20.19, or micromamba to install it'
  fi
}

lint_emacs() { emacs -Q --batch -l scripts/lint-emacs.el; }

lint_lua() { sources '*.lua' | xargs luacheck -q; }

lint_lua_types() {
  if ! has lua-language-server || ! has nvim; then
    skip_check lua_types 'lua-language-server and nvim'
    return
  fi
  VIMRUNTIME=$(nvim --clean --headless -c 'lua io.write(vim.env.VIMRUNTIME)' -c q) \
    lua-language-server --check clients/neovim --checklevel Warning \
    --logpath build/luals --metapath build/luals/meta
}

lint_all() {
  local check failed=()
  for check in guard cpp_format shell workflows python typescript lua lua_types emacs cpp; do
    say "Checking $check"
    "lint_$check" || failed+=("$check")
  done
  ((${#failed[@]} == 0)) || { say "Failed: ${failed[*]}" && return 1; }
}
