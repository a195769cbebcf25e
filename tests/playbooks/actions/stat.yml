- hosts: all
  gather_facts: false
  tasks:
    - stat: {path: "{{ item }}"}
      loop: [/srv/shop/releases/1.0/shop.conf, /srv/shop/current, /srv/missing]
      register: found
    - shell: |
        {% for name in ['exists', 'isreg', 'isdir', 'islnk', 'lnk_target', 'mode', 'size', 'pw_name', 'checksum'] %}
        echo {{ found.results | map(attribute='stat.' ~ name, default='-') | join(' ') }} >> /srv/out/stat
        {% endfor %}
