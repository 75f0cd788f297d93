ARG BASE=docker.io/library/python:3.11-slim
FROM ${BASE}
COPY --chmod=644 placement.py /placement.py
USER 65532:65532
ENTRYPOINT ["python", "-u", "/placement.py"]
