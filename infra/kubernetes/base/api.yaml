apiVersion: apps/v1
kind: Deployment
metadata:
  name: feedloom-api
  labels:
    app.kubernetes.io/name: feedloom
    app.kubernetes.io/component: api
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: feedloom
      app.kubernetes.io/component: api
  template:
    metadata:
      labels:
        app.kubernetes.io/name: feedloom
        app.kubernetes.io/component: api
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: feedloom
              app.kubernetes.io/component: api
      containers:
        - name: api
          image: feedloom:0.2.0
          args: [serve, --host, 0.0.0.0, --port, "8080"]
          envFrom:
            - configMapRef: {name: feedloom-settings}
          env:
            - name: FEEDLOOM_REDIS__URL
              valueFrom:
                secretKeyRef: {name: feedloom, key: redis-url}
            - name: FEEDLOOM_POSTGRES__URL
              valueFrom:
                secretKeyRef: {name: feedloom, key: postgres-url, optional: true}
            - name: FEEDLOOM_CLUSTER__SECRET
              valueFrom:
                secretKeyRef: {name: feedloom, key: cluster-secret}
            - name: FEEDLOOM_KAFKA__OPTIONS
              valueFrom:
                secretKeyRef: {name: feedloom, key: kafka-options, optional: true}
            - name: FEEDLOOM_AUTH__API_KEY
              valueFrom:
                secretKeyRef: {name: feedloom, key: api-key}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          # All servers fail this together while workers restart. For that short time a 503 with
          # Retry-After serves clients better than a Service with no endpoints.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Requests keep arriving until every node has heard that the pod is going.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          # For one API process. With --workers N, allow N times as much.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        # A server keeps nothing here, but commands that run in its pod spill as a worker's would.
        - name: data
          emptyDir: {sizeLimit: 50Gi}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: feedloom-api
spec:
  selector:
    app.kubernetes.io/name: feedloom
    app.kubernetes.io/component: api
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# Status, metrics and the dashboard are needed most when no server is ready.
apiVersion: v1
kind: Service
metadata:
  name: feedloom-status
spec:
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: feedloom
    app.kubernetes.io/component: api
  ports:
    - {name: http, port: 8080, targetPort: http}
