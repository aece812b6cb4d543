# A shell, the core utilities and Python's standard library.
ARG BASE=python:3.13-slim
FROM ${BASE}

# The first process of each container is a Python script. A read-only root cannot cache what it compiles.
RUN python3 -m compileall -q -x '/tests?/' "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} + \
    && mkdir -p /workspace

USER 65534:65534
WORKDIR /workspace
