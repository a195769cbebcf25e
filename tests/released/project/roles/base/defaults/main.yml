folder: base-{{ inventory_hostname }}
