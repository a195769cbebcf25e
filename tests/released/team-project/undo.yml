- hosts: all
  gather_facts: false
  tasks:
    - shell: echo >> ~/undone-{{ inventory_hostname }}
