# The corpus, the root and the caches, at /shared in every Ray pod. It outlives the jobs.
# Name a storageClassName whose volumes many nodes can write, such as NFS or CephFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: aac-shared
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 500Gi
