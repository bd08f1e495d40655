apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: orchestrator-worker
spec:
  scaleTargetRef: {name: orchestrator-worker}
  minReplicaCount: 1  # never 0: start times, retries and deadlines need a worker's sweep
  maxReplicaCount: 8  # each takes up to ten database connections
  triggers:
    - type: postgresql
      authenticationRef: {name: orchestrator-database}
      metadata:
        targetQueryValue: "32"  # a worker's --concurrency
        # Ready steps and woken runs, as `orchestrator workers` counts them. Running steps count too,
        # or workers that just keep up would be taken away. A run that waits for one of its tenant's
        # places isn't woken, and so doesn't count: no worker could start it.
        query: >-
          SELECT (SELECT count(*) FROM orchestrator_steps WHERE queue = 'default' AND status = 'ready')
          + (SELECT count(*) FROM orchestrator_steps WHERE queue = 'default' AND status = 'running')
          + (SELECT count(*) FROM orchestrator_runs
          WHERE queue = 'default' AND woken_at IS NOT NULL AND NOT local)
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: orchestrator-database
spec:
  secretTargetRef:
    - {parameter: connection, name: orchestrator, key: ORCHESTRATOR_DATABASE_URL}
