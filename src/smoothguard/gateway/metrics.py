"""Prometheus metrics. Every label comes from a fixed set, never from a request."""

import os

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.001, 0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"smoothguard_{name}", meaning, labels, registry=registry)

        self.requests = counter("requests", "Requests by HTTP status; 499 is a hang-up", "route", "status")
        self.verdicts = counter(
            "verdicts", "Verdicts; the action is error where none came", "defense", "action"
        )
        self.unchecked = counter("unchecked", "Requests that were passed without a verdict", "cause")
        self.calls = counter("model_calls", "Probes, rewrites and ratings")
        self.tokens = counter("model_tokens", "Tokens spent on verdicts", "kind")
        self.redis_errors = counter("redis_errors", "Failed calls to Redis")
        self.seconds = Histogram(
            "smoothguard_verdict_seconds", "Time to a verdict", buckets=_SECONDS, registry=registry
        )
        self.open = Gauge(
            "smoothguard_open_requests",
            "Requests in progress",
            multiprocess_mode="livesum",
            registry=registry,
        )

    def exposition(self) -> bytes:
        if SHARED_FOLDER_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        all_workers = CollectorRegistry()
        multiprocess.MultiProcessCollector(all_workers)
        return generate_latest(all_workers)
