- name: Make the pool's folder
  ansible.builtin.file:
    path: "{{ balancer_folder }}/pool"
    state: directory
    mode: "0755"

# nginx reads this at its next reload, which comes once the pool has a member.
- name: Configure the balancer
  ansible.builtin.template:
    src: bookstore.conf.j2
    dest: "{{ balancer_folder }}/bookstore.conf"
    mode: "0644"
