- hosts: all
  gather_facts: false
  become: true
  tasks:
    - community.general.ini_file: {path: /srv/app.ini, section: main, option: port, value: "80", mode: "0644"}
    - ansible.posix.authorized_key: {user: app, key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl test}
    - ansible.posix.synchronize: {src: shared-roles/web/files/tree/, dest: /srv/synced, use_ssh_args: true, times: false, perms: false}
    - copy:
        content: "{{ ['b', 'a', 'b'] | community.general.counter }} {{ lookup('community.general.flattened', [[1], 2]) }}"
        dest: /srv/counted
