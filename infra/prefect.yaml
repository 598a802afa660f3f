# The deployment that `mapstrata schedule --work-pool` makes, for those who keep deployments in files.
# Use one or the other for a given OUT.
#   MAPSTRATA_CATALOGUE=... MAPSTRATA_OUT=... prefect deploy --prefect-file infra/prefect.yaml --all
name: mapstrata

# The worker has Mapstrata installed, so there is no code to fetch.
pull: []

deployments:
  - name: nightly
    entrypoint: flows.schedule.flow.scheduled_run
    # The server stores and shows these. Credentials belong in the worker's environment.
    parameters:
      catalogue: "{{ $MAPSTRATA_CATALOGUE }}"
      out: "{{ $MAPSTRATA_OUT }}"
      settings: {} # The keys of a --config file, such as {ray_address: auto, gpus: 4}.
    schedules:
      - cron: 0 3 * * *
        timezone: UTC
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: mapstrata
      job_variables:
        env:
          DO_NOT_TRACK: "1"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
