#!/bin/sh
# Makes a base for the image from Debian's packages, where no image registry is reachable.
set -eu
tag=${1:?usage: make-base.sh TAG}
if docker image inspect "$tag" > /dev/null 2>&1; then
    exit 0
fi
if ! command -v mmdebstrap > /dev/null; then
    echo "make-base.sh needs mmdebstrap: apt-get install mmdebstrap" >&2
    exit 1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# The base trusts what this machine trusts, so that builds work behind the same proxy or mirror.
bundle=/etc/ssl/certs/ca-certificates.crt
mmdebstrap --quiet --variant=essential --include=python3-venv,ca-certificates,passwd \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook="upload $bundle $bundle" \
    bookworm "$scratch/base.tar"
docker import --change "ENV SSL_CERT_FILE=$bundle PIP_CERT=$bundle" \
    --change "ENV PATH=/usr/sbin:/usr/bin:/sbin:/bin" "$scratch/base.tar" "$tag"
