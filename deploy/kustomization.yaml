apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - manifests.yaml
# No image is published. Push the one from `make dist` where your nodes can pull it, and name it here.
images:
  - name: stuck-pod-exporter
    newName: stuck-pod-exporter
