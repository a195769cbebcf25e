# Upgrades one web server, then a quarter of them at a time. The first host that fails ends the rollout.
#
#   drover run site.yml -i hosts.ini -e shop_release=2.0 --simulate
#
# With `-e drover_pause_after=1` it waits for you after the first host.
- name: Upgrade the shop
  hosts: web
  serial: [1, 25%]
  max_fail_percentage: 0
  become: true
  roles:
    - shop
