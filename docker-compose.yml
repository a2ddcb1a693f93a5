# The testbed on IEEE 39, with a fault every few seconds until you stop it. Results go to ./runs.
#
#   docker compose up
#   docker compose kill central     # the attack
#   docker compose start central    # the recovery
#
# FLCGRID_PRESET=paper and FLCGRID_SCENARIO=scenarios/mine.toml choose another run.

x-service: &service
  image: flcgrid:local
  pull_policy: never
  user: "10001"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [testbed]
  # A dead peer's name must fail quickly, and not be asked of a resolver outside.
  dns: 127.0.0.1
  dns_search: .
  dns_opt: ["timeout:1", "attempts:1"]
  volumes:
    - &scenarios ./scenarios:/scenarios:ro
    # One copy of the libraries in memory, also on storage drivers that would keep fourteen.
    - &libraries
      type: volume
      source: libraries
      target: /opt/flcgrid
      read_only: true
      volume: {nocopy: true}
  environment:
    FLCGRID_SCENARIO: ${FLCGRID_SCENARIO:-scenarios/endless.toml}
    FLCGRID_PRESET: ${FLCGRID_PRESET:-}
    FLCGRID_MONITOR_ADDRESS: monitor:7100
    FLCGRID_PLANT_ADDRESS: plant:7101
    FLCGRID_BEACON_ADDRESS: plant:7102
    FLCGRID_CENTRAL_ADDRESS: central:7103
    FLCGRID_FL_SERVER_ADDRESS: fl-server:7104
  depends_on:
    init:
      condition: service_completed_successfully

services:
  init:
    <<: *service
    pull_policy: build
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BASE_IMAGE: ${FLCGRID_BASE_IMAGE:-python:3.12-slim}
    command: sh /source/deploy/init.sh
    user: root
    cap_add: [CHOWN, FOWNER, FSETID]
    volumes: [*scenarios, "./runs:/runs", "libraries:/libraries"]
    healthcheck:
      disable: true
    depends_on: {}

  # The health checks' intervals differ, because fourteen at once would look like a dead centre.
  # CPU shares stand in for `nice`, which does not reach across containers.
  monitor:
    <<: *service
    command: python -m flcgrid.monitor
    healthcheck: {interval: 31s}
    cpu_shares: 128
    volumes: [*scenarios, *libraries, "./runs:/runs"]
    stop_grace_period: 10m  # it writes the report as it stops

  fl-server:
    <<: *service
    command: python -m flcgrid.fl_server
    healthcheck: {interval: 33s}
    cpu_shares: 128

  central:
    <<: *service
    command: python -m flcgrid.central_controller
    healthcheck: {interval: 35s}
    cpu_shares: 8192

  plant:
    <<: *service
    command: python -m flcgrid.plant
    healthcheck: {interval: 37s}
    cpu_shares: 8192
    # Compose stops services in reverse order. The plant goes first, and the others end with it.
    depends_on:
      [monitor, fl-server, central, agent-1, agent-2, agent-3, agent-4, agent-5, agent-6, agent-7,
       agent-8, agent-9, agent-10]

  agent-1:
    <<: *service
    command: python -m flcgrid.agents agent-1
    healthcheck: {interval: 39s}

  agent-2:
    <<: *service
    command: python -m flcgrid.agents agent-2
    healthcheck: {interval: 41s}

  agent-3:
    <<: *service
    command: python -m flcgrid.agents agent-3
    healthcheck: {interval: 43s}

  agent-4:
    <<: *service
    command: python -m flcgrid.agents agent-4
    healthcheck: {interval: 45s}

  agent-5:
    <<: *service
    command: python -m flcgrid.agents agent-5
    healthcheck: {interval: 47s}

  agent-6:
    <<: *service
    command: python -m flcgrid.agents agent-6
    healthcheck: {interval: 49s}

  agent-7:
    <<: *service
    command: python -m flcgrid.agents agent-7
    healthcheck: {interval: 51s}

  agent-8:
    <<: *service
    command: python -m flcgrid.agents agent-8
    healthcheck: {interval: 53s}

  agent-9:
    <<: *service
    command: python -m flcgrid.agents agent-9
    healthcheck: {interval: 55s}

  agent-10:
    <<: *service
    command: python -m flcgrid.agents agent-10
    healthcheck: {interval: 57s}

networks:
  testbed:
    internal: true

volumes:
  libraries:
