# The minimal image, with libraries for tables, statistics and charts.
ARG BASE=camel-deep-sandbox:minimal
FROM ${BASE}

USER 0:0
RUN python3 -m pip install --no-cache-dir --only-binary :all: \
    matplotlib numpy openpyxl pandas pyarrow scipy

USER 65534:65534
