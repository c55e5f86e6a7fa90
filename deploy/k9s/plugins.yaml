# Add this to k9s' plugins.yaml; `k9s info` shows where that is. Shift-E then explains the selected pod.
plugins:
  stuck-explain:
    shortCut: Shift-E
    description: Explain stuck pod
    scopes: [pods]
    command: sh
    background: false
    # The names are arguments, so that the shell does not read them.
    args:
      - -c
      - kubectl stuck explain --context "$1" --namespace "$2" -- "$3" 2>&1 | less
      - k9s
      - $CONTEXT
      - $NAMESPACE
      - $NAME
