#!/usr/bin/env bats
# What make install and the packages hold. These need no guest.
# shellcheck disable=SC2030,SC2031 # run sets the output where it is read

bats_require_minimum_version 1.5.0

setup() {
    cd "$BATS_TEST_DIRNAME/../.." || return
    BUILD=$(realpath --relative-to=. "${BUILD:-build}")
    HUGEKEEP=$(realpath "$BUILD/hugekeep")
    stage=$BATS_TEST_TMPDIR/stage
}

build() {
    make -s BUILD="$BUILD" "$@"
}

@test "install: honours DESTDIR and PREFIX, and uninstall removes every file" {
    build install DESTDIR="$stage" PREFIX=/opt/hk
    "$stage/opt/hk/bin/hugekeep" --version
    grep -x 'ExecStart=/opt/hk/bin/hugekeep serve' "$stage/opt/hk/lib/systemd/system/hugekeep.service"
    grep -x DAEMON=/opt/hk/bin/hugekeep "$stage/etc/init.d/hugekeep"
    run -1 grep -rE '/usr/(bin|lib)/hugekeep' "$stage"/{etc/init.d,opt/hk/lib/{systemd,hugekeep/ask-for-unit}}
    build uninstall DESTDIR="$stage" PREFIX=/opt/hk
    run -0 find "$stage" -type f -o -name '*hugekeep*'
    [ "$output" = '' ]
}

@test "install: neither it nor uninstall touches an edited config" {
    install -D <(echo '# mine') "$stage/etc/hugekeep/hugekeep.conf"
    build install DESTDIR="$stage"
    build uninstall DESTDIR="$stage"
    [ "$(<"$stage/etc/hugekeep/hugekeep.conf")" = '# mine' ]
}

@test "deb: lintian has no errors or warnings, and the version is the program's" {
    local package
    package=$(build deb | tail -n 1)
    [ "hugekeep $(dpkg-deb --field "$package" Version)" = "$("$HUGEKEEP" --version)" ]
    lintian --allow-root --fail-on error,warning "${package%.deb}.changes"
}

@test "rpm: builds, with the program, the units and a config that upgrades keep" {
    local package
    package=$(build rpm | tail -n 1)
    run -0 rpm -qp --queryformat '[%{FILENAMES} %{FILEFLAGS:fflags}\n]' "$package"
    [[ $output == *'/usr/bin/hugekeep '* ]]
    [[ $output == *'/usr/lib/systemd/system/postgresql-.service.d/hugekeep.conf '* ]]
    [[ $output == *'/etc/hugekeep/hugekeep.conf cn'* ]]
}

# builds_only_unchecked deb|rpm: in a copy of the sources whose one unit test fails.
builds_only_unchecked() {
    mkdir "$stage"
    cp -a LICENSE Makefile README.md conf daemon debian docs systemd tests "$stage"
    rm "$stage"/tests/unit/*
    echo 'int puts(const char *); int main(void) { return puts("not ok 1 - planted") > 0; }' \
        >"$stage/tests/unit/planted_test.c"

    CFLAGS=-O0 DEB_BUILD_OPTIONS=noopt run -2 make -s -C "$stage" BUILD=build "$1"
    [[ $output == *'FAILED: - planted'* ]]
    CFLAGS=-O0 DEB_BUILD_OPTIONS='noopt nocheck' make -s -C "$stage" BUILD=build "$1"
}

@test "deb: a unit test that fails stops the build, except under nocheck" {
    builds_only_unchecked deb
}

@test "rpm: a unit test that fails stops the build, except under nocheck" {
    builds_only_unchecked rpm
}

bash_offers() {
    # shellcheck source=conf/completions/hugekeep.bash
    source conf/completions/hugekeep.bash
    COMP_WORDS=("$HUGEKEEP" "$@") COMP_CWORD=$#
    _hugekeep "$HUGEKEEP" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}" || true
    echo "${COMPREPLY[*]}"
}

@test "completion: bash offers commands, a command's own options, formats and folders" {
    [ "$(bash_offers rel)" = release ]
    [ "$(bash_offers ask --re)" = --reserve ]
    [ "$(bash_offers plan --re)" = '' ]
    [ "$(bash_offers adv) $(bash_offers plan --fi) $(bash_offers plan --cl)" = 'advise --fit --cluster' ]
    [ "$(bash_offers plan --format s)" = sysctl ]
    [ "$(bash_offers plan -D syst)" = systemd ]
}

# Types the words and a tab into an interactive zsh, and prints the line as it then stands.
zsh_completes() {
    install -D conf/completions/hugekeep.zsh "$stage/_hugekeep"
    PATH=${HUGEKEEP%/*}:$PATH timeout 60 zsh -fs "$stage" "$1" <<'END'
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -uD; hugekeep_line() { print -r \"<<\$BUFFER>\"\">\" }"
zpty -w shell 'zle -N hugekeep_line; bindkey "^T" hugekeep_line; print RE""ADY'
zpty -r shell line '*READY*'
zpty -wn shell "hugekeep $2"$'\t\C-t'
zpty -r shell line '*>>*'
print -r -- ${${line##*<<hugekeep }%%>>*}
END
}

@test "completion: zsh completes commands, options and formats" {
    [ "$(zsh_completes rel)" = 'release ' ]
    [ "$(zsh_completes 'ask --re')" = 'ask --reserve ' ]
    [ "$(zsh_completes 'plan --format s')" = 'plan --format sysctl ' ]
}
