# Written by `flcgrid compose`. It runs scenarios/endless.toml, and results go to ./runs.
#
#   docker compose up               # and open the address that the monitor prints
#   docker compose kill central     # the attack
#   docker compose start central    # the recovery
#
# FLCGRID_PRESET=paper and FLCGRID_SCENARIO=scenarios/mine.toml choose another run.

x-mounts:
  - &scenarios ./scenarios:/scenarios:ro
  # One copy of the libraries in memory, also on storage drivers that would keep one for each.
  - &libraries
    type: volume
    source: libraries
    target: /opt/flcgrid
    read_only: true
    volume: {nocopy: true}

x-service: &service
  image: flcgrid:local
  pull_policy: never
  user: "10001"
  init: true  # reaps the trainer of an agent that its keeper has killed
  cap_drop: ["ALL"]
  security_opt: ["no-new-privileges:true"]
  dns: ["127.0.0.1"]
  dns_search: ["."]
  dns_opt: ["timeout:1", "attempts:1"]
  logging: {driver: json-file, options: {max-size: 10m, max-file: "2"}}
  networks: [testbed]
  environment: &environment
    FLCGRID_SCENARIO: ${FLCGRID_SCENARIO:-scenarios/endless.toml}
    FLCGRID_PRESET: ${FLCGRID_PRESET:-}
    FLCGRID_CONSOLE_ADDRESS: console:7100
    FLCGRID_MONITOR_ADDRESS: monitor:7101
    FLCGRID_PLANT_ADDRESS: plant:7102
    FLCGRID_BEACON_ADDRESS: plant:7103
    FLCGRID_CENTRAL_ADDRESS: central:7104
    FLCGRID_FL_SERVER_ADDRESS: fl-server:7105
  depends_on:
    init:
      condition: service_completed_successfully

services:
  init:
    <<: *service
    pull_policy: build
    build:
      context: "."
      dockerfile: deploy/Dockerfile
      args:
        BASE_IMAGE: ${FLCGRID_BASE_IMAGE:-python:3.12-slim}
    command: sh /source/deploy/init.sh
    user: root
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, FSETID]
    volumes:
      - *scenarios
      - ./runs:/runs
      - libraries:/libraries
      - keys-monitor:/keys/monitor
      - keys-fl-server:/keys/fl-server
      - keys-central:/keys/central
      - keys-plant:/keys/plant
      - keys-agent-1:/keys/agent-1
      - keys-agent-2:/keys/agent-2
      - keys-agent-3:/keys/agent-3
      - keys-agent-4:/keys/agent-4
      - keys-agent-5:/keys/agent-5
      - keys-agent-6:/keys/agent-6
      - keys-agent-7:/keys/agent-7
      - keys-agent-8:/keys/agent-8
      - keys-agent-9:/keys/agent-9
      - keys-agent-10:/keys/agent-10
    healthcheck:
      disable: true
    depends_on: {}

  # The health checks' intervals differ, because all at once would look like a dead centre.
  # CPU shares stand in for `nice`, which does not reach across containers.
  monitor:
    <<: *service
    command: python -m flcgrid.keeper monitor
    volumes: [*scenarios, *libraries, "keys-monitor:/keys/monitor:ro", "./runs:/runs"]
    healthcheck: {interval: 31s}
    stop_grace_period: 10m  # it writes the report as it stops
    environment:
      <<: *environment
      FLCGRID_CONSOLE_URL: http://127.0.0.1:${FLCGRID_CONSOLE_PORT:-7100}/
    # An internal network cannot publish a port. The console listens on the other one alone.
    networks:
      testbed: {}
      console: {aliases: [console]}
    ports: ["127.0.0.1:${FLCGRID_CONSOLE_PORT:-7100}:7100"]

  fl-server:
    <<: *service
    command: python -m flcgrid.keeper fl-server
    volumes: [*scenarios, *libraries, "keys-fl-server:/keys/fl-server:ro"]
    healthcheck: {interval: 33s}
    cpu_shares: 128

  central:
    <<: *service
    command: python -m flcgrid.keeper central
    volumes: [*scenarios, *libraries, "keys-central:/keys/central:ro"]
    healthcheck: {interval: 35s}
    cpu_shares: 8192

  plant:
    <<: *service
    command: python -m flcgrid.keeper plant
    volumes: [*scenarios, *libraries, "keys-plant:/keys/plant:ro"]
    healthcheck: {interval: 37s}
    cpu_shares: 8192
    labels: {flcgrid.plant: ""}  # by which `flcgrid attack` finds it
    # Compose stops services in reverse order. The plant goes first, and the others end with it.
    depends_on:
      [monitor, fl-server, central, agent-1, agent-2, agent-3, agent-4, agent-5, agent-6,
       agent-7, agent-8, agent-9, agent-10]

  agent-1:
    <<: *service
    command: python -m flcgrid.keeper agent-1
    volumes: [*scenarios, *libraries, "keys-agent-1:/keys/agent-1:ro"]
    healthcheck: {interval: 39s}

  agent-2:
    <<: *service
    command: python -m flcgrid.keeper agent-2
    volumes: [*scenarios, *libraries, "keys-agent-2:/keys/agent-2:ro"]
    healthcheck: {interval: 41s}

  agent-3:
    <<: *service
    command: python -m flcgrid.keeper agent-3
    volumes: [*scenarios, *libraries, "keys-agent-3:/keys/agent-3:ro"]
    healthcheck: {interval: 43s}

  agent-4:
    <<: *service
    command: python -m flcgrid.keeper agent-4
    volumes: [*scenarios, *libraries, "keys-agent-4:/keys/agent-4:ro"]
    healthcheck: {interval: 45s}

  agent-5:
    <<: *service
    command: python -m flcgrid.keeper agent-5
    volumes: [*scenarios, *libraries, "keys-agent-5:/keys/agent-5:ro"]
    healthcheck: {interval: 47s}

  agent-6:
    <<: *service
    command: python -m flcgrid.keeper agent-6
    volumes: [*scenarios, *libraries, "keys-agent-6:/keys/agent-6:ro"]
    healthcheck: {interval: 49s}

  agent-7:
    <<: *service
    command: python -m flcgrid.keeper agent-7
    volumes: [*scenarios, *libraries, "keys-agent-7:/keys/agent-7:ro"]
    healthcheck: {interval: 51s}

  agent-8:
    <<: *service
    command: python -m flcgrid.keeper agent-8
    volumes: [*scenarios, *libraries, "keys-agent-8:/keys/agent-8:ro"]
    healthcheck: {interval: 53s}

  agent-9:
    <<: *service
    command: python -m flcgrid.keeper agent-9
    volumes: [*scenarios, *libraries, "keys-agent-9:/keys/agent-9:ro"]
    healthcheck: {interval: 55s}

  agent-10:
    <<: *service
    command: python -m flcgrid.keeper agent-10
    volumes: [*scenarios, *libraries, "keys-agent-10:/keys/agent-10:ro"]
    healthcheck: {interval: 57s}

networks:
  testbed:
    internal: true
  console: {}

volumes:
  libraries:
  keys-monitor:
  keys-fl-server:
  keys-central:
  keys-plant:
  keys-agent-1:
  keys-agent-2:
  keys-agent-3:
  keys-agent-4:
  keys-agent-5:
  keys-agent-6:
  keys-agent-7:
  keys-agent-8:
  keys-agent-9:
  keys-agent-10:
