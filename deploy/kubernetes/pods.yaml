# What every Deployment gets. The kustomization's target stands in for the name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would add variables that begin with ORCHESTRATOR_
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: main
          image: orchestrator
          env:
            - name: ORCHESTRATOR_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_DATABASE_URL}
            - name: ORCHESTRATOR_BROKER_URL
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_BROKER_URL}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
