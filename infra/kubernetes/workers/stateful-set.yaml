apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: feedloom
spec:
  serviceName: feedloom
  # Change BYTEWAX_ADDRESSES with it.
  replicas: 3
  # A dataflow runs only while all its processes do. A rolling update would stop it once for each
  # pod, mix releases within it, and take the standby down at the same time.
  podManagementPolicy: Parallel
  updateStrategy:
    type: OnDelete
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: feedloom
      containers:
        - name: worker
          image: feedloom:0.2.0
          args: [run]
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
            - name: FEEDLOOM_CLUSTER__REPLICA
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['feedloom/replica']"}
            - name: BYTEWAX_POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: BYTEWAX_STATEFULSET_NAME
              value: feedloom-$(FEEDLOOM_CLUSTER__REPLICA)
            # Full names, because a pod finds its own in /etc/hosts, while DNS may still give
            # the address of the pod that it replaces.
            - name: DOMAIN
              value: $(BYTEWAX_STATEFULSET_NAME).$(NAMESPACE).svc.cluster.local
            - name: BYTEWAX_ADDRESSES
              value: "$(BYTEWAX_STATEFULSET_NAME)-0.$(DOMAIN):9400;\
                $(BYTEWAX_STATEFULSET_NAME)-1.$(DOMAIN):9400;\
                $(BYTEWAX_STATEFULSET_NAME)-2.$(DOMAIN):9400"
          ports:
            - {name: health, containerPort: 9400}
          # These ask only whether the supervisor is alive. It restarts stuck dataflows itself.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # No CPU limit: one throttled worker holds back all the others.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
