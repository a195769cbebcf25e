- hosts: all
  gather_facts: false
  tasks:
    - raw: echo $((1 + 2)) > /srv/out/sum
    - {raw: exit 4, register: ended, ignore_errors: true}
    - raw: echo {{ ended.rc }} > /srv/out/status
