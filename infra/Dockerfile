# One image for workers, API servers and the other commands. From the repository's root:
#   docker build --file infra/Dockerfile --tag feedloom:0.2.0 .

# Bytewax publishes no wheels past Python 3.12, and none for musl.
FROM python:3.12-slim-bookworm AS build
WORKDIR /build

# Dependencies first, so that a change of source does not fetch them again.
COPY pyproject.toml constraints.txt ./
RUN python -m venv /opt/feedloom \
    && python -c "import tomllib; it = tomllib.load(open('pyproject.toml', 'rb'))['project']; extras = it['optional-dependencies']; print(*it['dependencies'], *extras['parquet'], *extras['postgres'], *extras['rank'], *extras['s3'], *extras['traces'], sep='\n')" > requirements.txt \
    && /opt/feedloom/bin/pip install --no-cache-dir --only-binary :all: \
        --constraint constraints.txt --requirement requirements.txt

COPY . ./
RUN /opt/feedloom/bin/pip install --no-cache-dir --no-deps . \
    && /opt/feedloom/bin/pip check

FROM python:3.12-slim-bookworm
# A new named volume takes its owner from the directory that it covers.
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin feedloom \
    && install --directory --owner feedloom --group feedloom /data /storage
COPY --from=build /opt/feedloom /opt/feedloom
ENV PATH=/opt/feedloom/bin:$PATH
ENV PYTHONUNBUFFERED=1
ENV FEEDLOOM_DATA=/data
# A number, which Kubernetes can check against runAsNonRoot.
USER 10001:10001
WORKDIR /data
EXPOSE 8080
ENTRYPOINT ["feedloom"]
CMD ["up", "--host", "0.0.0.0", "--port", "8080"]
