- answer:
  register: of_role
