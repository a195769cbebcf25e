- hosts: all
  gather_facts: false
  tasks:
    - template: {src: pool.j2, dest: /srv/out/pool, mode: "0644"}
      vars: {ports: [80, 443]}
    - template: {src: pool.j2, dest: /srv/out/pool, mode: "0644"}
      vars: {ports: [80, 443]}
