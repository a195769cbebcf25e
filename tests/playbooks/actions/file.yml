- hosts: all
  gather_facts: false
  tasks:
    - file: {path: /srv/out/a/b, state: directory, mode: "0750", group: app}
    - file: {path: /srv/out/a/b, state: directory, mode: "0750"}
    - file: {path: /srv/out/a/b/c, state: touch, mode: "0600"}
    - file: {path: /srv/out/a, state: directory, recurse: true, mode: "g+rX", owner: app}
    - file: {src: a/b, dest: /srv/out/link, state: link}
    - file: {path: /srv/out/gone, state: absent}
    - {file: {path: /srv/out/missing, mode: "0600"}, ignore_errors: true}
