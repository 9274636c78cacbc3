#!/usr/bin/env bats
# `hugekeep exec`, and libhugekeep.so as a file.
# shellcheck disable=SC2016,SC2154 # inner shells expand their own; run sets $stderr
load helpers

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

@test "library: links libc alone, exports what it replaces, and cannot abort" {
    is "$(objdump -p libhugekeep.so | awk '$1 == "NEEDED" && $2 !~ /^ld/ { print $2 }')" libc.so.6
    is "$(nm -Dj --defined-only libhugekeep.so | xargs)" 'mmap mmap64 shmget'
    # It has _exit(), for a backend that is in exit() already.
    nm -Du libhugekeep.so >imported
    run -1 grep -wE 'abort|exit|__assert_fail' imported
}

@test "library: needs no glibc after 2.28" {
    local versions
    versions=$(objdump -p libhugekeep.so | grep -o 'GLIBC_.*')
    is "$(sort -V <<<"$versions"$'\nGLIBC_2.28' | tail -n 1)" GLIBC_2.28
}

@test "exec: the process, its arguments, signals and exit code are the command's" {
    run -7 hugekeep exec -- sh -c 'echo "$1"; exit 7' sh '--help  *'
    is "$output" '--help  *'
    is "$(unshare --pid --fork --mount-proc "$T/hugekeep" exec sh -c 'echo $$')" 1
    is "$(hugekeep exec grep '^Sig[BI]' /proc/self/status)" "$(grep '^Sig[BI]' /proc/self/status)"
    is "$(hugekeep exec ls /proc/self/fd)" "$(ls /proc/self/fd)"
}

@test "exec: passes on its options, and keeps what is preloaded already" {
    is "$(LD_PRELOAD=libm.so.6 hugekeep exec printenv LD_PRELOAD)" "libm.so.6:$T/libhugekeep.so"
    is "$(hugekeep exec "$T/hugekeep" exec printenv LD_PRELOAD)" "$T/libhugekeep.so"
    is "$(hugekeep exec --runtime-dir elsewhere printenv HUGEKEEP_RUNTIME_DIR)" "$T/elsewhere"
    is "$(hugekeep exec --huge-text printenv HUGEKEEP_TEXT)" 1
    run -1 hugekeep exec printenv HUGEKEEP_TEXT
}

@test "exec: finds the library in its prefix, also through a link" {
    install -D hugekeep prefix/bin/hugekeep
    install -D libhugekeep.so prefix/lib/hugekeep/libhugekeep.so
    ln -s prefix/bin/hugekeep link
    is "$(./link exec printenv LD_PRELOAD)" "$T/prefix/lib/hugekeep/libhugekeep.so"
}

@test "exec: without a library that can be preloaded it warns, and runs the command" {
    install -D hugekeep 'a b/hugekeep'
    run -0 --separate-stderr 'a b/hugekeep' exec sh -c 'echo "[$LD_PRELOAD]"'
    is "$output" '[]'
    contains "$stderr" "running \`sh\` without the library, so no huge pages are added for it when it starts: $T/lib/hugekeep/libhugekeep.so: No such file"
    cp libhugekeep.so 'a b/'
    run -0 'a b/hugekeep' exec true
    contains "$output" 'a blank or a colon'
}

@test "exec: a command that is missing or cannot run" {
    run -2 hugekeep exec --
    contains "$output" 'needs a command'
    run -127 hugekeep exec ./absent
    contains "$output" 'cannot run ./absent: No such file'
    run -126 hugekeep exec ./hugekeep.conf
}
