# From the project's root: docker build -f deploy/Dockerfile -t dicom-node .
# For a GPU, add: --build-arg GPU=1
FROM python:3.12-slim AS build
ARG GPU=
COPY . /src
RUN PIP_NO_CACHE_DIR=1 /src/deploy/install /opt/dicom-node dask

FROM python:3.12-slim
COPY --from=build /opt/dicom-node /opt/dicom-node
RUN useradd --system --uid 10001 dicom-node \
    && install -d -o dicom-node -m 700 /var/lib/dicom-node
ENV PATH=/opt/dicom-node/bin:$PATH \
    XDG_CACHE_HOME=/var/lib/dicom-node/cache \
    NUMBA_CACHE_DIR=/var/lib/dicom-node/cache
USER dicom-node
# Commands find config.toml here.
WORKDIR /etc/dicom-node
VOLUME /var/lib/dicom-node
EXPOSE 11112 8080
HEALTHCHECK --start-period=60s CMD ["dicom-node", "status"]
CMD ["dicom-node", "serve"]
