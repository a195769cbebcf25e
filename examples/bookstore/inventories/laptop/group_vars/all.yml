# Each host is a folder on this machine, and short commands stand in for nginx and the service.
ansible_connection: local
database_password: only-for-trying
machines: "{{ inventory_dir | dirname | dirname }}/machines"

balancer_folder: "{{ machines }}/lb1"
balancer_reload_command: "true"

bookstore_folder: "{{ machines }}/{{ inventory_hostname }}"
bookstore_restart_command: cd {{ bookstore_folder | quote }} && grep RELEASE bookstore.env > running
bookstore_health_retries: 1
# A file called `broken` in a host's folder makes it fail.
bookstore_health_command: >-
  cd {{ bookstore_folder | quote }} &&
  if [ -e broken ]; then echo '503 Service Unavailable' >&2; exit 1; fi &&
  grep -Fx RELEASE={{ release }} running
