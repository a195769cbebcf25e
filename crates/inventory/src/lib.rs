//! Ansible inventories, host patterns and YAML with positions.
