# Two servers on three nodes, so some client is always on a node that has none.
apiVersion: v1
kind: Service
metadata: {name: front, namespace: $NAMESPACE}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: catalog}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: nearby, namespace: $NAMESPACE}
spec: {clusterIP: $NEARBY_ADDRESS, trafficDistribution: PreferClose, selector: {app: edge}, ports: [{port: 8080}]}
---
# CoreDNS stands in for NodeLocal DNSCache, which is built from it. The address and the rules are as that sets them.
apiVersion: v1
kind: ConfigMap
metadata: {name: node-local-dns, namespace: kube-system}
data:
  Corefile: |
    .:53 {
      bind $CACHE_ADDRESS
      cache 1
      forward . $DNS_ADDRESS {
        force_tcp
      }
    }
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node-local-dns, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: node-local-dns}}
  template:
    metadata: {labels: {k8s-app: node-local-dns}}
    spec:
      hostNetwork: true
      initContainers:
        - name: set-up
          image: $PROXY_IMAGE
          securityContext: {privileged: true}
          command:
            - sh
            - -ec
            - |
              ip link add nodelocaldns type bridge
              ip address add $CACHE_ADDRESS/32 dev nodelocaldns
              iptables -t raw -I PREROUTING -d $CACHE_ADDRESS -p udp --dport 53 -j NOTRACK
              iptables -t raw -I OUTPUT -s $CACHE_ADDRESS -p udp --sport 53 -j NOTRACK
      containers:
        # The real one takes its address as this flag, which CoreDNS would refuse.
        - {name: node-cache, image: $WITNESS_IMAGE, command: [sh, -c, sleep 86400, node-cache, -localip, $CACHE_ADDRESS]}
        - name: coredns
          image: $COREDNS_IMAGE
          command: [coredns, -conf, /etc/coredns/Corefile]
          resources: {requests: {cpu: 50m}}
          volumeMounts: [{name: config, mountPath: /etc/coredns}]
      volumes: [{name: config, configMap: {name: node-local-dns}}]
---
apiVersion: v1
kind: Namespace
metadata: {name: admission}
---
apiVersion: v1
kind: Secret
metadata: {name: admission, namespace: admission}
data: {tls.key: $KEY, tls.crt: $CERTIFICATE}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: admission, namespace: admission}
spec:
  replicas: 2
  selector: {matchLabels: {app: admission}}
  template:
    metadata: {labels: {app: admission}}
    spec:
      containers:
        - name: witness
          image: $WITNESS_IMAGE
          command: [witness, admit, /tls]
          resources: {requests: {cpu: 50m}}
          readinessProbe: {tcpSocket: {port: 8443}, initialDelaySeconds: 2, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 10}
          volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: admission}}]
---
apiVersion: v1
kind: Service
metadata: {name: admission, namespace: admission}
spec: {selector: {app: admission}, ports: [{port: 443, targetPort: 8443}]}
---
# While the API server cannot reach it, no pod of the shop can be created.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: admission}
webhooks:
  - name: admission.lab.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NAMESPACE}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, configmaps]}]
    clientConfig: {caBundle: $CERTIFICATE, service: {namespace: admission, name: admission}}
