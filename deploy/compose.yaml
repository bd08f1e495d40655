# See docs/deploying.md. The three secrets have no defaults, and two go into URLs: use hex.
name: orchestrator

x-servers: &servers
  ORCHESTRATOR_DATABASE_URL: postgresql://orchestrator:${POSTGRES_PASSWORD}@postgres:5432/orchestrator
  ORCHESTRATOR_BROKER_URL: redis://:${REDIS_PASSWORD}@redis:6379/0

x-ours: &ours
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-served: &served
  <<: *ours
  restart: unless-stopped

x-often: &often {interval: 5s, timeout: 5s, retries: 3, start_period: 60s}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: orchestrator
      POSTGRES_DB: orchestrator
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env, to the output of openssl rand -hex 24}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      <<: *often
      # Over TCP: while the image sets a database up, a passing server answers on the socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, orchestrator]

  redis:
    image: redis:7
    restart: unless-stopped
    # Nothing is saved: messages only say where to look, and the sweep sends lost ones again.
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in deploy/.env, to the output of openssl rand -hex 24}
    healthcheck:
      <<: *often
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  migrate:
    <<: *ours
    command: [orchestrator, migrate, --wait]
    environment: *servers
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *served
    command: >-
      orchestrator worker ${WORKER_CODE:-team.yaml} --migrate
      --monitor 0.0.0.0:9100 --log-format json
    # Not on `migrate`, which waits for the old workers that these replace.
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    scale: 2
    volumes: ["${WORKER_FOLDER:-../examples/source_review}:/app:ro"]
    environment:
      <<: *servers
      ORCHESTRATOR_GRACE_SECONDS: "25"
      # Passed on if they are set.
      ORCHESTRATOR_MODEL:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      OTEL_EXPORTER_OTLP_ENDPOINT:
    stop_grace_period: 40s
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/readyz')"]

  console:
    <<: *served
    command: [orchestrator, serve, --host, 0.0.0.0, --port, "8000"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
    environment:
      <<: *servers
      ORCHESTRATOR_API_TOKEN: ${ORCHESTRATOR_API_TOKEN:?set it in deploy/.env, to the output of openssl rand -hex 24}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/api/health')"]

volumes:
  database:
