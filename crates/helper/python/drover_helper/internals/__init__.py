"""All that touches Ansible. What differs between its versions is in `releases`, and nowhere else."""
