apiVersion: apps/v1
kind: Deployment
metadata:
  name: orchestrator-worker
spec:
  # No `replicas`, or each apply would undo what KEDA has decided.
  selector:
    matchLabels: {app: orchestrator-worker}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: orchestrator-worker}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9100"
    spec:
      terminationGracePeriodSeconds: 40  # keep it over ORCHESTRATOR_GRACE_SECONDS
      containers:
        - name: main
          command: [orchestrator, worker, team.yaml]
          # An old pod stops only once a new one is ready, and a migration waits for the last old
          # one. So no init container may migrate: with --migrate, a worker is ready while it waits.
          args: [--migrate, --concurrency, "32", --monitor, "0.0.0.0:9100", --log-format, json]
          env:
            - {name: ORCHESTRATOR_GRACE_SECONDS, value: "25"}
          envFrom:
            - secretRef: {name: orchestrator-models, optional: true}
          ports:
            - {name: monitor, containerPort: 9100}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
