# PostgreSQL, RabbitMQ and two daemons. docs/guides/installation.md says what to put into ./site first.
name: drover

x-daemon: &daemon
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy }
    rabbitmq: { condition: service_healthy }
  environment:
    # The server is on this project's own network, and has no certificate.
    DROVER_DATABASE_URL: postgres://drover@postgres/drover?sslmode=disable
    DROVER_DATABASE_PASSWORD_FILE: /run/secrets/database_password
    DROVER_AMQP_URL: amqp://drover@rabbitmq/%2f
    DROVER_AMQP_PASSWORD_FILE: /run/secrets/broker_password
    DROVER_SECRETS_KEY_FILE: /etc/drover/site/secrets.key
    DROVER_INVENTORY: /etc/drover/site/inventory.ini
  secrets: [database_password, broker_password]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits:
    nofile: 65536

services:
  drover-1:
    <<: *daemon
    ports: ["127.0.0.1:7441:7440"]
    volumes: ["drover-1:/var/lib/drover", "./site:/etc/drover/site:ro"]

  drover-2:
    <<: *daemon
    ports: ["127.0.0.1:7442:7440"]
    volumes: ["drover-2:/var/lib/drover", "./site:/etc/drover/site:ro"]

  # `docker compose --profile workers up` starts these too. They need `drover key new site/eu.key`, and the daemons
  # DROVER_ZONES__EU__KEY_FILE: /etc/drover/site/eu.key. A real zone's workers run in that zone, with a user of their own.
  worker-eu:
    <<: *daemon
    profiles: [workers]
    command: [worker, --zone, eu, --key-file, /etc/drover/eu.key, --listen, "0.0.0.0:7440"]
    depends_on:
      rabbitmq: { condition: service_healthy }
    environment:
      DROVER_AMQP_URL: amqp://drover@rabbitmq/%2f
      DROVER_AMQP_PASSWORD_FILE: /run/secrets/broker_password
    secrets: [broker_password]
    volumes: ["worker-eu:/var/lib/drover", "./site/eu.key:/etc/drover/eu.key:ro"]
    deploy: { replicas: 2 }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: drover
      POSTGRES_PASSWORD_FILE: /run/secrets/database_password
    secrets: [database_password]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that makes the database at the first start listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, drover]
      interval: 2s
      retries: 30

  rabbitmq:
    image: rabbitmq:4.2
    # RabbitMQ finds its data by its host name.
    hostname: rabbitmq
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: drover
      RABBITMQ_DEFAULT_PASS: ${BROKER_PASSWORD:?set it in deploy/.env}
    ports: ["127.0.0.1:5672:5672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/5672"]
      interval: 2s
      retries: 60

secrets:
  database_password: { environment: DATABASE_PASSWORD }
  broker_password: { environment: BROKER_PASSWORD }

volumes:
  drover-1:
  drover-2:
  worker-eu:
  postgres:
  rabbitmq:
