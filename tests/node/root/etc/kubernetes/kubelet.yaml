apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
enableServer: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
resolvConf: ""
clusterDNS: [10.96.0.3]
volumeStatsAggPeriod: -1s
# Half the defaults, so that a failed kill and a silent node show sooner.
runtimeRequestTimeout: 60s
nodeLeaseDurationSeconds: 20
