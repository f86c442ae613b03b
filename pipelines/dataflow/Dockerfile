# One image is both the Flex Template's launcher and the workers' container. From the repository's root:
#     docker build -f pipelines/dataflow/Dockerfile -t IMAGE .
# The tag must be the version of Beam that pyproject.toml pins.
FROM apache/beam_python3.11_sdk:2.77.0

COPY --from=gcr.io/dataflow-templates-base/python311-template-launcher-base:latest \
    /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

WORKDIR /template
COPY pyproject.toml README.md ./
COPY beam_correl beam_correl
RUN pip install --no-cache-dir ".[dataflow]" && rm -r beam_correl
COPY pipelines/dataflow/launch.py ./

ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launch.py
# The base image's entry point, Beam's worker, stays: Dataflow starts the launcher by its path.
