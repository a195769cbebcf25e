- hosts: all
  gather_facts: false
  tasks:
    - wait_for: {path: /run/shop.conf, search_regex: "release = 1"}
    - wait_for: {port: 9, state: stopped}
    - {wait_for: {path: /srv/missing, timeout: 1}, ignore_errors: true}
