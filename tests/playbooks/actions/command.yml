- hosts: all
  gather_facts: false
  tasks:
    - command: touch '/srv/out/a b' /srv/out/c;d
    - command: {argv: [cp, /srv/out/a b, "/srv/out/*"]}
    - command: touch /srv/out/never removes=/srv/out/missing
    - {command: id -un, become: true, become_user: app, register: who}
    - command: touch /srv/out/{{ who.stdout }}
    - {command: no-such-program, ignore_errors: true}
