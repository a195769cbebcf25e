- hosts: all
  gather_facts: false
  tasks:
    - systemd: {name: shop, state: started, daemon_reload: true}
    - systemd: {name: shop, state: reloaded, enabled: true}
    - systemd: {name: shop, enabled: true}
    - {systemd: {name: missing, state: started}, ignore_errors: true}
