# Any glibc image with Python 3.11 or later and pip will do. CEL has no wheels for musl.
ARG BASE=docker.io/library/python:3.11-slim

FROM ${BASE} AS dependencies
COPY requirements.txt /tmp/requirements.txt
# The root file system is read-only at run time, so bytecode is compiled here. Left out is the generated part of
# `kubernetes`, which a pod hardly imports and whose bytecode would be larger than all the rest.
RUN python -m venv --without-pip /opt/venv \
 && python -m pip --python /opt/venv/bin/python install --no-cache-dir --no-compile --no-deps \
      --only-binary :all: --require-hashes -r /tmp/requirements.txt \
 && python -m compileall -q -j 0 --invalidation-mode unchecked-hash \
      -x '/kubernetes/(aio/|client/(api|models)/[^_])' /opt/venv \
 && echo /opt/outlast > "$(echo /opt/venv/lib/python*/site-packages)/outlast.pth"

FROM ${BASE} AS source
COPY operator/outlast /opt/outlast/outlast
COPY templates /opt/outlast/outlast/_templates
RUN python -m compileall -q --invalidation-mode unchecked-hash /opt/outlast && chmod -R a+rX /opt/outlast

FROM ${BASE}
COPY --from=dependencies /opt/venv /opt/venv
COPY --from=source /opt/outlast /opt/outlast
LABEL org.opencontainers.image.title=outlast
USER 65532:65532
ENTRYPOINT ["/opt/venv/bin/python", "-m", "outlast"]
CMD ["run"]
