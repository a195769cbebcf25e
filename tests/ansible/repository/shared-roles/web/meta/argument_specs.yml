main:
  options:
    http_port: {type: int, required: true}
