# One image is both the Flex Template's launcher and the workers' container. Beam's workers refuse a job from
# another Python or Beam than their own, so give the versions that you will submit it from. From the repository's root:
#     docker build -f pipelines/dataflow/Dockerfile --build-arg PYTHON_VERSION=3.12 --build-arg BEAM_VERSION=2.79.0 \
#         -t REPOSITORY/beam-correl:python3.12-beam2.79.0 .
# With the versions in the image's name, `beam-correl cluster` checks them before it submits a job.
ARG PYTHON_VERSION
ARG BEAM_VERSION
FROM apache/beam_python${PYTHON_VERSION:?}_sdk:${BEAM_VERSION:?}
# Docker forgets the arguments at FROM.
ARG BEAM_VERSION

# Only the launcher's program is taken from this image, and not its Python.
COPY --from=gcr.io/dataflow-templates-base/python311-template-launcher-base:latest \
    /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

WORKDIR /template
COPY pyproject.toml README.md ./
COPY beam_correl beam_correl
RUN pip install --no-cache-dir ".[dataflow]" "apache-beam==${BEAM_VERSION}" && rm -r beam_correl
COPY pipelines/dataflow/launch.py ./

ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launch.py
# The base image's entry point, Beam's worker, stays: Dataflow starts the launcher by its path.
