# A whole cluster on one machine: Kafka, Redis, PostgreSQL, three workers and an API server.
# docs/operate/cluster.md says how to start it.
name: feedloom

x-settings: &settings
  FEEDLOOM_KAFKA__BOOTSTRAP_SERVERS: kafka:9092
  FEEDLOOM_REDIS__URL: redis://redis:6379/0
  FEEDLOOM_CLUSTER__SECRET: ${FEEDLOOM_CLUSTER__SECRET:?set it to 16 or more random characters}
  FEEDLOOM_POSTGRES__URL: postgresql://feedloom@postgres:5432/feedloom
  # Not in the URL, where it would need percent-encoding.
  PGPASSWORD: &postgres-password ${POSTGRES_PASSWORD:?set it to a random password}
  FEEDLOOM_STORAGE__LOCATION: /storage

x-worker-settings: &worker-settings
  <<: *settings
  BYTEWAX_ADDRESSES: worker-0:9400;worker-1:9400;worker-2:9400

x-feedloom: &feedloom
  image: feedloom:0.2.0
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 20s
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}
    postgres: {condition: service_healthy}

# The image has no curl.
x-healthcheck: &healthcheck
  test:
    - CMD-SHELL
    - python -c "import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1], timeout=4)" "$$HEALTH_URL"
  interval: 10s
  timeout: 5s
  start_period: 2m

x-worker: &worker
  <<: *feedloom
  command: [run]
  healthcheck: *healthcheck
  tmpfs: ["/tmp:size=64m"]
  # One network, so that a worker's name has one address: the one that it binds.
  networks: [cluster]

services:
  worker-0:
    <<: *worker
    environment:
      <<: *worker-settings
      BYTEWAX_PROCESS_ID: "0"
      HEALTH_URL: http://worker-0:9400/healthz
    volumes: ["worker-0:/data", "storage:/storage"]

  worker-1:
    <<: *worker
    environment:
      <<: *worker-settings
      BYTEWAX_PROCESS_ID: "1"
      HEALTH_URL: http://worker-1:9400/healthz
    volumes: ["worker-1:/data", "storage:/storage"]

  worker-2:
    <<: *worker
    environment:
      <<: *worker-settings
      BYTEWAX_PROCESS_ID: "2"
      HEALTH_URL: http://worker-2:9400/healthz
    volumes: ["worker-2:/data", "storage:/storage"]

  api:
    <<: *feedloom
    # The workers run the image that is built here.
    build: {context: .., dockerfile: infra/Dockerfile}
    command: [serve, --host, 0.0.0.0, --port, "8080"]
    environment:
      <<: *settings
      FEEDLOOM_AUTH__API_KEY: ${FEEDLOOM_AUTH__API_KEY:?set it to the key that clients will send}
      FEEDLOOM_SERVER__WORKERS: ${FEEDLOOM_SERVER__WORKERS:-1}
      HEALTH_URL: http://api:8080/readyz
    healthcheck: *healthcheck
    tmpfs: ["/tmp:size=64m"]
    # A server keeps nothing in /data, but commands that run here spill there.
    volumes: ["api:/data", "storage:/storage"]
    networks: [cluster, published]
    ports: ["127.0.0.1:8080:8080"]

  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: CLUSTER://0.0.0.0:9092,HOST://0.0.0.0:29092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CLUSTER://kafka:9092,HOST://127.0.0.1:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CLUSTER:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CLUSTER
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # Or an early producer would make the topic, with a retention that loses events.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/kafka/9092"]
      interval: 5s
      timeout: 5s
      start_period: 2m
    volumes: ["kafka:/var/lib/kafka/data"]
    networks: [cluster, published]
    # For producers on this machine.
    ports: ["127.0.0.1:29092:29092"]

  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      timeout: 5s
      start_period: 30s
    volumes: ["redis:/data"]
    networks: [cluster]

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    stop_grace_period: 30s
    # Every process has a pool of its own, and together they can pass the default of 100.
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: feedloom
      POSTGRES_PASSWORD: *postgres-password
    healthcheck:
      # Over TCP, as the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host, postgres, --username, feedloom]
      interval: 5s
      timeout: 5s
      start_period: 1m
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [cluster]

networks:
  # Its traffic is not encrypted. Attach nothing else to this network.
  cluster: {internal: true}
  published: {}

volumes:
  worker-0: {}
  worker-1: {}
  worker-2: {}
  kafka: {}
  redis: {}
  postgres: {}
  api: {}
  storage: {}
