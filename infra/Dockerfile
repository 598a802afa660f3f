# One image for every role: Ray head, GPU worker, scheduler and Prefect server.
#   docker build --file infra/Dockerfile --tag mapstrata .
# PyTorch's wheels bring CUDA 13 and cuDNN, so a CUDA base image would only hold them twice.
FROM python:3.14-slim-trixie

# rasterio's wheel needs libexpat, KubeRay's probes use wget, and socat fronts the Compose file's object store.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 socat wget \
    && rm -rf /var/lib/apt/lists/*

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /opt/mapstrata

# The large, slow-changing layer. sam2 is built against the torch that is already there, without its CUDA extension.
# Ray's `default` extra has the job server, the health endpoints and what KubeRay's autoscaler imports.
COPY constraints.txt .
# hadolint ignore=DL3013
RUN pip install --upgrade pip setuptools wheel \
    && pip install --constraint constraints.txt torch torchvision numpy "ray[default]" \
    && SAM2_BUILD_CUDA=0 pip install --constraint constraints.txt --no-build-isolation sam2

COPY . .
# A Ray head asks cloud metadata addresses where it is, even with usage statistics off, unless its home has this file.
RUN pip install --constraint constraints.txt . \
    && install infra/with-ray-node /usr/local/bin/ \
    && useradd --create-home --uid 1000 mapstrata \
    && install --directory --owner mapstrata --group mapstrata /home/mapstrata/.cache /home/mapstrata/.prefect \
    && echo '{}' > /home/mapstrata/ray_bootstrap_config.yaml

ENV HOME=/home/mapstrata \
    PYTHONUNBUFFERED=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    DO_NOT_TRACK=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false

USER 1000:1000
WORKDIR /home/mapstrata
CMD ["mapstrata", "--help"]
