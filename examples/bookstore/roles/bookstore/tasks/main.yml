- name: Make the bookstore's folder
  ansible.builtin.file:
    path: "{{ bookstore_folder }}"
    state: directory
    mode: "0755"

- name: Configure the release
  ansible.builtin.template:
    src: bookstore.env.j2
    dest: "{{ bookstore_folder }}/bookstore.env"
    mode: "0600"
  notify: Restart the bookstore
