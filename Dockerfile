# Any glibc image with Python 3.11 or later and pip will do. CEL has no wheels for musl.
ARG BASE=docker.io/library/python:3.11-slim
# Any image with a static helm, 3.17 or later, at /usr/bin/helm will do. By default it is downloaded, below.
ARG HELM=downloaded-helm

FROM ${BASE} AS downloaded-helm
ARG HELM_VERSION=4.2.0
ARG HELM_SHA256_amd64=97dbeb971be4ac4b27e3839976d9564c0fb35c6f3b1da89dd1e292d236af4096
ARG HELM_SHA256_arm64=1f8de130dfbd04de64978e7b852a7a547be1404956a366608276d2520b678670
ARG HELM_MIRROR=https://get.helm.sh
RUN python -c "import hashlib, io, os, platform, tarfile, urllib.request; \
arch = {'x86_64': 'amd64', 'aarch64': 'arm64'}[platform.machine()]; \
data = urllib.request.urlopen(f'${HELM_MIRROR}/helm-v${HELM_VERSION}-linux-{arch}.tar.gz').read(); \
assert hashlib.sha256(data).hexdigest() == os.environ[f'HELM_SHA256_{arch}'], 'helm has the wrong checksum'; \
os.makedirs('/usr/bin', exist_ok=True); \
open('/usr/bin/helm', 'wb').write(tarfile.open(fileobj=io.BytesIO(data)).extractfile(f'linux-{arch}/helm').read())" \
 && chmod 755 /usr/bin/helm

FROM ${HELM} AS helm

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
COPY --from=helm /usr/bin/helm /usr/local/bin/helm
COPY --from=dependencies /opt/venv /opt/venv
COPY --from=source /opt/outlast /opt/outlast
LABEL org.opencontainers.image.title=outlast
USER 65532:65532
ENTRYPOINT ["/opt/venv/bin/python", "-m", "outlast"]
CMD ["run"]
