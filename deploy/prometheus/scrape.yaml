# For a Prometheus without the operator. Merge this into prometheus.yml, and put rules.yaml beside it.
rule_files:
  - rules.yaml

scrape_configs:
  - job_name: stuck-pod-exporter
    # Without this, the exporter's own namespace and pod replace those of the stuck pods.
    honor_labels: true
    scrape_interval: 30s
    # Each replica is its own target, ready or not: a blind exporter must still be scraped.
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [stuck-pod-exporter]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: stuck-pod-exporter;http
        action: keep

  # Finds nothing unless the agent is installed.
  - job_name: stuck-pod-agent
    honor_labels: true
    scrape_interval: 30s
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [stuck-pod-exporter]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: stuck-pod-agent;http
        action: keep
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
