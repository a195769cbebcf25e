shade: "dark-{{ inventory_hostname }}"
