FROM python:3.12-slim AS build
RUN python -m venv /opt/smoothguard
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN /opt/smoothguard/bin/pip install --no-cache-dir --only-binary :all: /source

FROM python:3.12-slim
COPY --from=build /opt/smoothguard /opt/smoothguard
RUN useradd --uid 10001 --create-home --home-dir /data smoothguard
USER 10001
WORKDIR /data
# Models and the secret key are kept under the home folder.
ENV PATH=/opt/smoothguard/bin:$PATH HOME=/data
VOLUME /data
EXPOSE 8000
# The first start downloads the screen's models.
HEALTHCHECK --start-period=15m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]
ENTRYPOINT ["smoothguard", "serve", "--host", "0.0.0.0"]
