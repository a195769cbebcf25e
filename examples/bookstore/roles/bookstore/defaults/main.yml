bookstore_folder: /etc/bookstore
bookstore_restart_command: systemctl restart bookstore
bookstore_health_command: curl --fail --silent --show-error http://localhost:{{ bookstore_port }}/health
bookstore_health_retries: 30
