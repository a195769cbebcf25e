- hosts: all
  gather_facts: true
  tasks:
    - shell: |
        {% for name in ['hostname', 'distribution', 'distribution_major_version', 'os_family', 'architecture', 'system', 'user_id'] %}
        echo {{ ansible_facts[name] == ansible_nodename or ansible_facts[name] }} >> /srv/out/facts
        {% endfor %}
