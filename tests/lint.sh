#!/bin/bash
# Runs every static check, also after one has failed. The arguments are the compiler's flags.
set -uo pipefail
shopt -s globstar nullglob
status=0

check() {
    echo "# $1"
    "$@" || status=1
}

# The count of warnings that it hid in system headers is noise.
tidy() {
    printf '%s\0' "${sources[@]}" tests/**/*.c | xargs -0 -P "$(nproc)" -I{} clang-tidy --quiet {} -- "$@" 2>&1 |
        sed '/^[0-9]* warnings\? generated\.$/d'
}

sources=(daemon/**/*.c)
mapfile -t scripts < <(grep -rlIE '^#! ?/(usr/)?s?bin/(env )?(sh|bash|bats|openrc-run)\b' \
    --exclude='*.md' --exclude-dir=seeds --exclude-dir=hugekeep .ci conf debian systemd tests 2>/dev/null)

check tests/layering.sh daemon
check clang-format --dry-run --Werror {daemon,tests}/**/*.[ch]
check shellcheck --external-sources --source-path=SCRIPTDIR "${scripts[@]}" {conf,tests}/**/*.{bash,bats}
echo "# clang-tidy"
tidy "$@" || status=1
check clang -Werror -fsyntax-only "$@" "${sources[@]}"
# Many of gcc's warnings come from its optimiser, so it has to compile.
echo "# gcc"
for source in "${sources[@]}"; do
    gcc -Werror -O2 -D_FORTIFY_SOURCE=2 "$@" -S -o /dev/null "$source" || status=1
done
exit "$status"
