- name: Restart the bookstore
  ansible.builtin.shell: "{{ bookstore_restart_command }}"
