# Installs hugekeep, configures it, applies and checks. It restarts no database.
#
#   ansible-playbook -i INVENTORY hugekeep.yml -e hugekeep_package=hugekeep_0.2.0_amd64.deb
#
# hugekeep_package   a .deb or .rpm on this machine, from `make deb` or `make rpm`; without it, the hosts'
#                    repositories have to offer hugekeep
# hugekeep_settings  sections and their keys, as in hugekeep.conf(5), for example:
#                    { pool: { max_memory: 60% }, cluster 15/main: { priority: 1 } }
# hugekeep_hosts     the hosts to run on; the default is all
- name: Give PostgreSQL its huge pages
  hosts: "{{ hugekeep_hosts | default('all') }}"
  become: true
  gather_subset: [min]
  vars:
    package_copy: /var/cache/hugekeep.{{ 'deb' if ansible_facts.pkg_mgr == 'apt' else 'rpm' }}

  tasks:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ hugekeep_package }}"
        dest: "{{ package_copy }}"
        mode: "0644"
      register: copied
      when: hugekeep_package is defined

    - name: Install the package, or that of the repositories
      ansible.builtin.package: "{{ from_repository if hugekeep_package is undefined else from_file[package_copy[-3:]] }}"
      vars:
        from_repository: { name: hugekeep }
        from_file:
          deb: { deb: "{{ package_copy }}" }
          rpm: { name: "{{ package_copy }}", disable_gpg_check: true }
      # Check mode has not copied the file.
      when: not (ansible_check_mode and copied is changed)

    - name: Look for the program
      ansible.builtin.stat:
        path: /usr/bin/hugekeep
      register: program

    - name: Stop here in check mode, where it is yet to be installed
      ansible.builtin.meta: end_host
      when: ansible_check_mode and not program.stat.exists

    - name: Configure
      ansible.builtin.copy:
        dest: /etc/hugekeep/hugekeep.conf.d/ansible.conf
        mode: "0644"
        content: |
          # Ansible writes this file.
          {% for section, keys in (hugekeep_settings | default({})).items() %}
          [{{ section }}]
          {% for key, value in keys.items() %}
          {{ key }} = {{ ('yes' if value else 'no') if value is boolean else value }}
          {% endfor %}
          {% endfor %}
        # A pool that would be short (1) is for the next task to report.
        validate: sh -c 'hugekeep plan --config "$0" >/dev/null; test $? -le 1' %s

    - name: Start it, now and at each boot
      ansible.builtin.service:
        name: hugekeep
        state: started
        enabled: true

    - name: Apply, or in check mode plan
      ansible.builtin.command: hugekeep {{ 'plan' if ansible_check_mode else 'apply' }} --json
      check_mode: false
      register: applied
      changed_when: applied.rc <= 1 and (applied.stdout | from_json).changed

    - name: Check
      ansible.builtin.command: hugekeep check
      check_mode: false
      register: checked
      changed_when: false
      # A cluster that runs on small pages is a warning until its next restart.
      failed_when: checked.rc > 1 and not ansible_check_mode

    - name: Show the findings
      ansible.builtin.debug:
        var: checked.stdout_lines
      when: checked.rc != 0
