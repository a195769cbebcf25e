- hosts: g1,g2
  gather_facts: false
  tasks:
    - shell: echo >> ~/{{ gate }}; until [ -e ~/{{ gate }}.released ]; do sleep 0.05; done; echo {{ gate }} said so
      vars: {gate: "flying-{{ inventory_hostname }}"}
      register: said
    - copy: {content: "{{ said.stdout }}", dest: "~/heard-{{ inventory_hostname }}"}
