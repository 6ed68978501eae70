setup:
- helm: {release: guard, chart: ./chart, namespace: policy}
images:
- {image: localhost/relapse-agnhost, command: [./agnhost]}
load: ["localhost/relapse-agnhost:test"]
