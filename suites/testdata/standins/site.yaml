setup:
- applyFile: exported.yaml
- helm: {release: gate, chart: ./chart, namespace: gate}
