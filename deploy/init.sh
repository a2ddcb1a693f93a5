#!/bin/sh
# Runs once, before the services of docker-compose.yml. It refuses a bad scenario, and lets both
# the monitor and the checkout's owner write to ./runs, which Docker would leave to root.
set -eu
flcgrid check "$FLCGRID_SCENARIO" ${FLCGRID_PRESET:+--preset "$FLCGRID_PRESET"} > /dev/null
chown "10001:$(stat -c %g /scenarios)" /runs
chmod 2775 /runs
