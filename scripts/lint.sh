# shellcheck shell=bash
# The checks of `./dev lint`. All of them run, and each that fails is named at the end.

lint_cpp_format() { sources '*.cpp' '*.hpp' | xargs "$CLANG_FORMAT" --dry-run --Werror; }

lint_cpp() {
  cmake -S "$ROOT" --preset release --log-level=WARNING >/dev/null &&
    "$PYTHON" -B scripts/tidy.py "$CLANG_TIDY" build "$TOOLS/tidy"
}

lint_shell() { sources dev .ci/run '*.sh' '*.bash' | xargs shellcheck -x; }

lint_python() { "$PYTHON" -m flake8 . && sources 'scripts/*.py' 'examples/*.py' ':!scripts/demo_project' | xargs "$PYTHON" -m mypy; }

lint_all() {
  local check failed=()
  for check in cpp_format shell python cpp; do
    say "Checking $check"
    "lint_$check" || failed+=("$check")
  done
  ((${#failed[@]} == 0)) || { say "Failed: ${failed[*]}" && return 1; }
}
