- hosts: all
  gather_facts: false
  serial: 1
  tasks:
    - shell: echo >> ~/began-{{ inventory_hostname }}; echo kept-{{ inventory_hostname }}
      register: said
      notify: restart
    - pause: {prompt: go on}
      when: gated is defined
    - shell: test {{ inventory_hostname }} != {{ fragile | default('none') }} -o -e ~/mended
    - shell: echo {{ said.stdout }} > ~/ended-{{ inventory_hostname }}
  handlers:
    - name: restart
      shell: echo >> ~/restarted-{{ inventory_hostname }}
