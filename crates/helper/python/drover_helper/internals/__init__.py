"""All that touches Ansible, whose internals differ between versions. 2.19 has a new engine for templates."""
