release: "1.0"
bookstore_port: 8080
