# A scheduled run on one GPU machine. docs/deployment.md lists the variables, and no secret has a default.
name: mapstrata

x-service: &service
  init: true
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

x-mapstrata: &mapstrata
  <<: *service
  image: mapstrata
  pull_policy: never # It is built here. The name is nobody's on a registry.
  cap_drop: [ALL]

x-seaweedfs: &seaweedfs
  <<: *service
  image: chrislusf/seaweedfs:4.18
  network_mode: service:s3

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a key for the object store}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a secret for the object store}

x-node: &node
  <<: *keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?choose a token for Ray}

x-scans: &scans
  type: bind
  source: ${SCANS:?name the folder that holds catalogue.csv and its scans}
  target: /scans
  read_only: true

services:
  # SeaweedFS asks for keys on its S3 port alone. So all of it listens on this container's loopback,
  # and only that port is passed on.
  s3:
    <<: *mapstrata
    build: {context: .., dockerfile: infra/Dockerfile}
    command: socat TCP-LISTEN:8333,fork,reuseaddr,nodelay,backlog=256 TCP:127.0.0.1:8334,nodelay
    ports: ["127.0.0.1:8333:8333"]

  seaweedfs:
    <<: *seaweedfs
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -volume.max=0 -master.volumeSizeLimitMB=1024
      -master.volumePreallocate=false -master.telemetry=false -s3 -s3.port=8334 -s3.port.iceberg=0 -s3.iam=false
    environment: *keys
    volumes: ["objects:/data"]
    stop_grace_period: 1m
    healthcheck:
      test: wget -q -O /dev/null http://127.0.0.1:8333/healthz
      interval: 5s
      start_period: 1m

  bucket:
    <<: *seaweedfs
    restart: "no"
    entrypoint: [sh, -c]
    command: ["echo s3.bucket.create -name mapstrata | weed shell -master=127.0.0.1:9333"]
    depends_on:
      seaweedfs: {condition: service_healthy}

  prefect:
    <<: *mapstrata
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?choose USER:PASSWORD for Prefect}
      # Kept in memory, a lease is forgotten on a restart, and a killed run's slot is never freed.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/mapstrata/.prefect"]
    healthcheck:
      test: wget -q -O /dev/null http://127.0.0.1:4200/api/health
      interval: 5s
      start_period: 1m

  ray-head:
    <<: *mapstrata
    command: >-
      ray start --head --port 6379 --num-cpus 0 --num-gpus 0 --include-dashboard false
      --object-store-memory 134217728 --block
    environment: *node
    shm_size: 256m
    healthcheck:
      test: ray health-check --address 127.0.0.1:6379
      interval: 10s
      start_period: 1m

  ray-worker:
    <<: *mapstrata
    command: ray start --address ray-head:6379 --object-store-memory 1073741824 --block
    environment: *node
    volumes: [*scans]
    shm_size: 2g
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    depends_on:
      ray-head: {condition: service_healthy}

  scheduler:
    <<: *mapstrata
    command: >-
      with-ray-node ray-head:6379
      mapstrata schedule /scans/catalogue.csv --out s3://mapstrata/run --ray-address ray-head:6379 --gpus ${GPUS:-1}
      --cron "${CRON:-0 3 * * *}" --timezone ${TIMEZONE:-UTC}
    environment:
      <<: *node
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?choose USER:PASSWORD for Prefect}
    volumes: [*scans, "weights:/home/mapstrata/.cache"]
    shm_size: 256m
    stop_grace_period: 1m
    depends_on:
      bucket: {condition: service_completed_successfully}
      prefect: {condition: service_healthy}
      ray-head: {condition: service_healthy}

volumes:
  objects:
  prefect:
  weights:
