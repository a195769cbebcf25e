shop_home: /srv/shop
shop_port: 8080
shop_release_folder: "{{ shop_home }}/releases/{{ shop_release }}"
shop_health_command: curl --fail --silent http://localhost:{{ shop_port }}/health
shop_health_retries: 10
shop_health_delay: 3
