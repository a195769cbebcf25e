ansible_user: deploy
ansible_become: true
database_password: "{{ vault_database_password }}"
