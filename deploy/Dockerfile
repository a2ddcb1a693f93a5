# One image for every service. The base needs only Python 3.11 or later, with venv.
ARG BASE_IMAGE=python:3.12-slim
FROM ${BASE_IMAGE}

WORKDIR /source
COPY locks locks
COPY deploy/install.py deploy/slim.sh deploy/
RUN python3 -m venv /tmp/bootstrap \
    && /tmp/bootstrap/bin/pip install --quiet --no-cache-dir -r locks/bootstrap.txt \
    && XDG_CACHE_HOME=/tmp/cache /tmp/bootstrap/bin/python deploy/install.py runtime --prefix /opt/flcgrid \
    && sh deploy/slim.sh /opt/flcgrid \
    && rm -rf /tmp/* \
    && useradd --uid 10001 --user-group flcgrid

ENV PATH=/opt/flcgrid/bin:$PATH \
    XDG_CACHE_HOME=/var/cache/flcgrid \
    MPLCONFIGDIR=/var/cache/flcgrid/matplotlib \
    FLCGRID_BIND=0.0.0.0 \
    FLCGRID_KEYS=/keys \
    FLCGRID_STATE=/var/lib/flcgrid

COPY . .
# Anyone may write to the caches, because `flcgrid up` runs the containers under its user's id.
RUN touch README.md \
    && chmod -R a+rX . \
    && uv pip install --quiet --no-cache --system --no-deps --no-build-isolation . \
    && cd / \
    && python -m compileall -q /opt/flcgrid/lib/python3.12/site-packages/flcgrid \
    && python -m flcgrid.cli.compile_kernels \
    && python -P /source/deploy/bundle.py \
    && python -c "import matplotlib.font_manager" \
    && chmod -R a+rwX /var/cache/flcgrid \
    && install -d -m 1777 /var/lib/flcgrid /runs

# What a restarted service needs. A volume, so that no write goes through the image's layers.
VOLUME /var/lib/flcgrid
WORKDIR /
USER 10001
CMD ["flcgrid", "--help"]
