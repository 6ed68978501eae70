#!/usr/bin/env bash
# Prints the packages that have tests, and that neither link the control plane nor run the binary.
set -euo pipefail

go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{join .Deps " "}}{{end}}' ./... |
	grep -v ' k8s.io/kubernetes/cmd/' | cut -d ' ' -f 1 | grep -v -e /suites -e /examples
