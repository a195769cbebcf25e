derived: "{{ inventory_hostname }}-derived"
