# Runs for a web server. Each has a file of its own on the balancer, so a whole batch can do this at once.
- name: Mark the server {{ balancer_state }}
  ansible.builtin.copy:
    content: "server {{ inventory_hostname }}:{{ bookstore_port }}{{ ' down' if balancer_state == 'down' else '' }};\n"
    dest: "{{ balancer_folder }}/pool/{{ inventory_hostname }}"
    mode: "0644"
  delegate_to: "{{ balancer_host }}"

- name: Reload the balancer
  ansible.builtin.command: "{{ balancer_reload_command }}"
  delegate_to: "{{ balancer_host }}"
  throttle: 1
