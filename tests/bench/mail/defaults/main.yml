mail_home: "{{ at }}/mail"
mail_domains:
  - {name: example.org, boxes: [post, sales, press]}
  - {name: example.net, boxes: [post]}
  - {name: example.com, boxes: [post, jobs]}
mail_limits: {message_size: 25M, recipients: 100, connections: 20}
