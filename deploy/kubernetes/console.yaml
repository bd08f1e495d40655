apiVersion: apps/v1
kind: Deployment
metadata:
  name: orchestrator-console
spec:
  replicas: 1
  selector:
    matchLabels: {app: orchestrator-console}
  template:
    metadata:
      labels: {app: orchestrator-console}
    spec:
      initContainers:
        # Not a Job, which can't be applied again with a new image, and which pods don't wait for.
        - name: migrate
          image: orchestrator
          command: [orchestrator, migrate, --wait]
          env:
            - name: ORCHESTRATOR_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_DATABASE_URL}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: main
          command: [orchestrator, serve]
          args: [--host, 0.0.0.0, --port, "8000"]
          env:
            - name: ORCHESTRATOR_API_TOKEN
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_API_TOKEN}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            tcpSocket: {port: http}
          readinessProbe:
            httpGet: {path: /api/health, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: orchestrator-console
spec:
  selector: {app: orchestrator-console}
  ports:
    - {name: http, port: 8000, targetPort: http}
