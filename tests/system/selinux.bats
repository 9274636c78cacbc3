#!/usr/bin/env bats
# The policy module, through SELinux's own compiler and look-up. tests/matrix/newest.bats runs under it.

load helpers

MODULE=$BATS_TEST_DIRNAME/../../conf/selinux/hugekeep.cil

setup() {
    type secilc matchpathcon &>/dev/null || skip "needs secilc and selinux-utils"
    cd "$BATS_TEST_TMPDIR" || return
}

# The least of a policy that the module can be compiled into.
compile() {
    cat >base.cil <<'END'
(mls true) (sensitivity s0) (sensitivityorder (s0))
(class unix_stream_socket (connectto)) (classorder (unix_stream_socket))
(user system_u) (role object_r) (userrole system_u object_r)
(userlevel system_u (s0)) (userrange system_u ((s0) (s0)))
(type postgresql_t) (type postgresql_var_run_t) (type unconfined_service_t)
(roletype object_r postgresql_var_run_t)
(sid kernel) (sidorder (kernel))
END
    secilc -o policy -f file_contexts base.cil "$MODULE"
}

@test "the socket gets its label, whether the policy rewrites /run to /var/run, as RHEL 9's does, or the reverse" {
    compile
    for rewrite in '/var/run /run' '/run /var/run'; do
        echo "$rewrite" >file_contexts.subs_dist
        is "$(matchpathcon -Nn -f file_contexts -m sock_file /run/hugekeep/hugekeep.sock)" \
            system_u:object_r:postgresql_var_run_t:s0
    done
}

# The manual sends the reader to those lines.
@test "the module's first lines name both of a server's ways to the socket" {
    contains "$(head -n 2 "$MODULE")" libhugekeep.so
    contains "$(head -n 2 "$MODULE")" 'SQL views'
}
