# See docs/operating.md. The three secrets come from .env, and have no default.
name: dupwatch

x-health: &health
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 60s

x-environment: &environment
  DUPWATCH_DATABASE_URL: postgresql://dupwatch@postgres:5432/dupwatch
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
  DUPWATCH_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  DUPWATCH_WEBHOOK_URL: ${DUPWATCH_WEBHOOK_URL:-}

x-dupwatch: &dupwatch
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *environment
  volumes:
    - ./data:/data:ro
    - cache:/home/dupwatch/.cache
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: dupwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, dupwatch]

  redis:
    image: redis:7
    restart: unless-stopped
    # Jobs survive without Redis's file. It keeps other programs' requests that no worker has taken yet.
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?set it in .env}", --appendonly, "yes"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  migrate:
    <<: *dupwatch
    command: [dupwatch, migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  scheduler:
    <<: *dupwatch
    command: [dupwatch, scheduler]
    # It alone may write there: it moves the inbox's files.
    volumes: ["./data:/data"]
    healthcheck:
      <<: *health
      test: [CMD, dupwatch, scheduler, --check]

  worker:
    <<: *dupwatch
    command: [dupwatch, worker]
    environment:
      <<: *environment
      DUPWATCH_THREADS: ${WORKER_THREADS:-}
      DUPWATCH_SOURCE_PASSWORD: ${DUPWATCH_SOURCE_PASSWORD:-}
    healthcheck:
      <<: *health
      test: [CMD, dupwatch, worker, --check]

  serve:
    <<: *dupwatch
    command: [dupwatch, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *environment
      DUPWATCH_SERVER__TOKEN: ${DUPWATCH_SERVER__TOKEN:?set it in .env}
    ports: ["127.0.0.1:${SERVE_PORT:-8000}:8000"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()"]

volumes:
  postgres:
  redis:
  cache:
