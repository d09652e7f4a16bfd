FROM python:3.14-slim

COPY pyproject.toml constraints.txt README.md /src/
COPY dupwatch /src/dupwatch
COPY scheduler /src/scheduler
COPY worker /src/worker
COPY models /src/models
COPY db /src/db
RUN --mount=type=cache,target=/root/.cache/pip pip install --constraint /src/constraints.txt '/src[neural]'

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 1000 dupwatch \
    && install -d -o dupwatch -g dupwatch /data /home/dupwatch/.cache
USER dupwatch
WORKDIR /data
CMD ["dupwatch", "--help"]
