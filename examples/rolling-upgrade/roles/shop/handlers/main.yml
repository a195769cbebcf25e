- name: Restart the shop
  ansible.builtin.systemd:
    name: shop
    state: restarted
