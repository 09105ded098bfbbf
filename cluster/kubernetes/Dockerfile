# The image of Ray's pods and of the MLflow server. From the project's folder:
#   docker build --file cluster/kubernetes/Dockerfile --tag aac-sweep:local .
# torch's wheel brings CUDA's libraries, and the node brings the driver. For a driver older than
# 580, or for V100 and P100 cards, add --build-arg TORCH=cu126.
FROM python:3.11-slim-bookworm

# Java is for METEOR and SPICE, and wget for KubeRay's probes.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends default-jre-headless wget \
    && rm -rf /var/lib/apt/lists/*

# GKE mounts the driver at /usr/local/nvidia, and leaves it to the image to look there.
# KubeRay may start Ray in a login shell, which resets PATH and then reads /etc/profile.d.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH=$PATH:/usr/local/nvidia/bin
RUN echo 'export PATH="$PATH:/usr/local/nvidia/bin"' > /etc/profile.d/nvidia.sh

# No virtual environment, which a login shell would lose.
# The source comes last, so that an edit does not install torch again.
WORKDIR /opt/aac-sweep
COPY pyproject.toml constraints.txt README.md LICENSE NOTICE.md MANIFEST.in ./
COPY aac/__init__.py aac/
# PyPI's torch is the cu130 build. Another is installed first, and PyPI then gives its dependencies.
ARG TORCH=cu130
ARG TORCH_INDEX=https://download.pytorch.org/whl
RUN case "$TORCH" in \
        cu130) ;; \
        cu126 | cpu) pip install --no-cache-dir --constraint constraints.txt --no-deps \
            --index-url "$TORCH_INDEX/$TORCH" torch torchaudio ;; \
        *) echo "error: TORCH=$TORCH is not a torch build. Use cu126, cu130 or cpu." >&2; exit 2 ;; \
    esac \
    && pip install --no-cache-dir --constraint constraints.txt --editable ".[lora,postgres]"
COPY aac aac
COPY sweeps sweeps

# Ray's head probes cloud metadata addresses unless this file exists.
RUN useradd --create-home --uid 1000 aac && echo '{}' > /home/aac/ray_bootstrap_config.yaml
USER 1000

# The variables of aac/common/process_state.py and aac/execution/ray/isolation.py.
# With them, `ray start` needs --node-ip-address.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    RAY_GRAFANA_HOST=DISABLED \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    HF_HUB_DISABLE_TELEMETRY=1 \
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 \
    RAY_START_HOOK=aac.ray_start_hook
ENV HOME=/home/aac NVIDIA_DRIVER_CAPABILITIES=compute,utility
