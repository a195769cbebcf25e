- hosts: all
  gather_facts: false
  tasks:
    - service: {name: shop, state: "{{ item }}"}
      loop: [started, stopped, stopped, started, restarted]
      register: steps
    - service: {name: shop, enabled: true}
    - shell: echo {{ steps.results | map(attribute='changed') | join(' ') }} > /srv/out/changes
