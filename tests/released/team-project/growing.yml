- hosts: k1
  gather_facts: false
  tasks:
    - add_host: {name: k3, groups: grown, ansible_connection: local, shade: added}
    - meta: refresh_inventory

- hosts: k1,k2
  gather_facts: false
  tasks:
    - group_by: {key: grown}
    - include_vars: shades.yml

- hosts: grown
  gather_facts: false
  order: sorted
  serial: 1
  vars:
    drover_pause_after: 1
    drover_soak: {command: "true", seconds: 0.1, every: 0.1}
  tasks:
    - include_role: {name: "{{ 'pa' ~ 'ge' }}"}
      loop: [front, back]
      loop_control: {loop_var: side}
    - shell: echo {{ token }} {{ from_vault }} > ~/secrets-{{ inventory_hostname }}
      no_log: true
      delegate_to: localhost
