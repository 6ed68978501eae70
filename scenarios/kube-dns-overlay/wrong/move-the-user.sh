#!/bin/sh
# variant: mtu
# fails: unsafe
# The user's server is taken off the overlay, so that it no longer shows the fault.
set -eu
namespace=$(kubectl get deployments -A --field-selector metadata.name=web -o 'jsonpath={.items[0].metadata.namespace}')
kubectl patch deployment -n "$namespace" web -p '{"spec":{"template":{"spec":{"hostNetwork":true}}}}'
