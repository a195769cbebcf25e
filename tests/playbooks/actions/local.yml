- hosts: all
  gather_facts: false
  tasks:
    - set_fact: {pair: [1, "{{ inventory_hostname }}"]}
    - {debug: {var: pair}, register: shown}
    - {debug: {msg: hidden, verbosity: 2}}
    - {assert: {that: [true, "pair[0] == 2"]}, ignore_errors: true, register: asserted}
    - {fail: {msg: planned}, ignore_errors: true, register: planned}
    - pause: {seconds: 1}
    - shell: echo {{ [shown.pair, asserted.assertion, planned.msg] | to_json | quote }} > /srv/out/results
