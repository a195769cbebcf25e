//! Ansible playbooks to plans, and their expressions.
