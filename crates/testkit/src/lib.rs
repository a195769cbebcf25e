//! Throw-away PostgreSQL, RabbitMQ and SSH hosts for tests.
