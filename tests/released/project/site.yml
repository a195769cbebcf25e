- hosts: all
  serial: 1
  vars:
    colours: {web: green, db: [blue, "{{ inventory_hostname }}"]}
  roles: [base]
  tasks:
    - shell: echo said {{ inventory_hostname }}
      register: said
      notify: restart
    - set_fact: {first: "{{ hostvars[ansible_play_hosts_all[0]].said.stdout_lines[0] | default('nothing') }}"}
    - block:
        - command: "false"
      rescue:
        - shell: echo {{ ansible_failed_result.rc }} > ~/rescued-{{ inventory_hostname }}
      always:
        - meta: flush_handlers
    - include_tasks: item.yml
      loop: [one, two]
    - shell: test -e ~/mended
      when: inventory_hostname == fragile | default('')
    - copy: {src: bytes.bin, dest: "~/copied-{{ inventory_hostname }}"}
    - template: {src: page.j2, dest: "~/page-{{ inventory_hostname }}"}
    - script: mark.sh scripted-{{ inventory_hostname }}
  handlers:
    - name: restart
      shell: echo >> ~/restarted-{{ inventory_hostname }}
