# The OAAX toolchain. docs/oaax.md says how to build and run it.
FROM python:3.11-slim-bookworm

COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir /source && rm -r /source

# Any user can run it, with no home, no network, and nothing to write to but /tmp and the output folder.
ENV RINGLET_CACHE=/tmp/ringlet-cache
USER 1000:1000
WORKDIR /tmp
ENTRYPOINT ["ringlet", "oaax", "convert"]
