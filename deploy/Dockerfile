# From the top of the checkout: docker build --file deploy/Dockerfile --tag signoff .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ARG EXTRAS=postgres,slack,otel
WORKDIR /source
COPY . .
RUN python -m venv /opt/signoff \
    && /opt/signoff/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM ${BASE}
RUN groupadd --gid 10001 signoff && useradd --uid 10001 --gid 10001 --no-create-home signoff
COPY --from=build /opt/signoff /opt/signoff
ENV PATH=/opt/signoff/bin:$PATH
ENV PYTHONDONTWRITEBYTECODE=1
ENV SIGNOFF_CONFIG=/etc/signoff/signoff.yaml
# A number, so that Kubernetes can tell that it isn't root.
USER 10001:10001
EXPOSE 8400 8401
ENTRYPOINT ["signoff"]
CMD ["api", "--host", "0.0.0.0", "--port", "8400"]
