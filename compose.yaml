# The gateway with two workers that share verdicts and block counts through Valkey. See docs/gateway.md.
services:
  gateway:
    build: .
    command: ["--upstream", "${UPSTREAM:?the base URL of the upstream}", "--workers", "2", "--decision-log", "-"]
    environment:
      SMOOTHGUARD_API_KEY: ${SMOOTHGUARD_API_KEY:?the key that clients will send}
      SMOOTHGUARD_UPSTREAM_KEY: ${SMOOTHGUARD_UPSTREAM_KEY:-}
      SMOOTHGUARD_REDIS_URL: redis://valkey:6379/0
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - data:/data
    depends_on:
      - valkey
    stop_grace_period: 130s
    restart: unless-stopped

  # No port is published: whoever can write to it can forge verdicts.
  valkey:
    image: valkey/valkey:8-alpine
    command: ["valkey-server", "--save", "", "--maxmemory", "256mb", "--maxmemory-policy", "allkeys-lru"]
    restart: unless-stopped

volumes:
  data:
