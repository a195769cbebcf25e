- name: reload
  shell: echo >> ~/reloaded-{{ inventory_hostname }}
