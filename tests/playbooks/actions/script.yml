- hosts: all
  gather_facts: false
  tasks:
    - script: list.sh one 'two words'
      args: {chdir: /srv/out}
    - script: list.sh again creates=/srv/out/arguments
