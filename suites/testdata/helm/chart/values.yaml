image: localhost/relapse-agnhost:test
targetPort: 8443
