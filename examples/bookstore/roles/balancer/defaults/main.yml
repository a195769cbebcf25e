balancer_host: "{{ groups.balancer[0] }}"
balancer_folder: /etc/nginx/conf.d
balancer_reload_command: nginx -s reload
