apiVersion: v1
kind: Pod
metadata:
  name: static
  namespace: default
spec:
  hostNetwork: true
  containers:
    - name: task
      image: localhost/busybox:1
      command: [sleep, "86400"]
