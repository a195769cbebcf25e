- hosts: all
  gather_facts: false
  tasks:
    - copy: {src: list.sh, dest: /srv/out/, mode: 0750, owner: app}
      loop: [first, unchanged]
    - copy: {content: {a: [1, true]}, dest: /srv/out/json, mode: "u=rw,go="}
    - copy: {content: other, dest: /srv/out/json, force: false}
    - copy: {src: /srv/out/json, dest: /srv/out/second, remote_src: true, mode: "0640"}
    - copy: {content: bad, dest: /srv/out/json, validate: grep -q good %s}
      ignore_errors: true
