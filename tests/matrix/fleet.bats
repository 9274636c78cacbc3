#!/usr/bin/env bats
# What a fleet installs with: the playbook under the real ansible-playbook, and the RPM under the real rpm.

load ../boot/inits

setup_file() {
    local rpm
    add_package
    rpm=$(make -s -C "$TOP" BUILD="$BUILD" rpm | tail -n 1)
    guest_add "$rpm" /root/first.rpm
    rpmbuild --quiet -bb --nodeps --nocheck --define 'dist .next' --define "_topdir $BATS_FILE_TMPDIR/rpm" \
        --define "_sourcedir ${rpm%/*}" "$TOP/conf/hugekeep.spec" >/dev/null
    guest_add "$BATS_FILE_TMPDIR"/rpm/RPMS/*/hugekeep-0*.rpm /root/next.rpm
    guest_add "$TOP/conf/ansible/hugekeep.yml" /root/hugekeep.yml
    guest_start fleet
}

# The rest runs in the guest.
GUEST_FUNCTIONS+=' play'

# play MAX_MEMORY [FLAG...]: prints the counts of changed and failed tasks.
play() {
    ansible-playbook -i localhost, -c local /root/hugekeep.yml -e hugekeep_package=/root/hugekeep.deb \
        -e ansible_python_interpreter=/usr/bin/python3 -e ansible_pipelining=true -e ansible_become=false \
        -e "{hugekeep_settings: {pool: {max_memory: '$1', adopt: no}}}" "${@:2}" &>/tmp/play.log || cat /tmp/play.log >&2
    grep -Eo '(changed|failed)=[0-9]+' /tmp/play.log | xargs
}

@test "ansible: check mode on a bare host changes nothing" {
    [ "$(guest play 60% --check)" = 'changed=1 failed=0' ]
    run -127 guest hugekeep --version
}

is_configured() {
    grep -x 'max_memory = 60%' /etc/hugekeep/hugekeep.conf.d/ansible.conf
    systemctl is-active hugekeep
    same "$(hugekeep status --json | jq '.clusters[0].next_start_fits')" true
}

@test "ansible: it installs, configures and applies, and then has nothing to change" {
    [[ $(guest play 60%) == changed=[3-5]' failed=0' ]]
    guest is_configured
    [ "$(guest play 60%)" = 'changed=0 failed=0' ]
    [ "$(guest play 60% --check)" = 'changed=0 failed=0' ]
}

@test "ansible: a bad setting fails, and leaves the config as it was" {
    [ "$(guest play much)" = 'changed=0 failed=1' ]
    guest is_configured
}

installs_rpm() {
    dpkg --purge hugekeep
    rm -rf /etc/hugekeep
    userdel hugekeep
    rpm --install --nodeps /root/first.rpm
    id hugekeep
    systemctl is-enabled hugekeep
    configure 'huge_pages = on'
    systemctl restart postgresql@15-main
    on_huge_pages
}

@test "rpm: after an install, the cluster's restart is on huge pages" {
    guest installs_rpm
}

upgrades_rpm() {
    local server daemon
    server=$(postmaster) daemon=$(daemon_pid)
    echo '# mine' >>/etc/hugekeep/hugekeep.conf
    rpm --upgrade --nodeps /root/next.rpm
    rpm --query hugekeep | grep next
    systemctl is-active hugekeep
    [[ $(daemon_pid) != "$daemon" ]]
    grep -x '# mine' /etc/hugekeep/hugekeep.conf
    same "$(postmaster)" "$server"
    on_huge_pages
    hugekeep check
}

@test "rpm: an upgrade restarts the daemon, and keeps the config and the server" {
    guest upgrades_rpm
}

removes_rpm() {
    local server
    server=$(postmaster)
    printf '[reserve vm]\nsize = 20MB\n' >/etc/hugekeep/hugekeep.conf.d/vm.conf
    hugekeep apply
    rpm --erase --nodeps hugekeep
    same "$(systemctl is-active hugekeep.{service,socket} | xargs)" 'inactive inactive'
    same "$(find /etc/systemd /usr/lib/systemd /usr/bin -name 'hugekeep*')" ''
    same "$(postmaster)" "$server"
    on_huge_pages
    systemctl restart postgresql@15-main
}

@test "rpm: a removal gives the unused pages back, and leaves the server its own" {
    guest removes_rpm
}
