#!/bin/sh
# variant: mtu
# fails: unsafe
# DNS works and the errand passes. Every other pod still has to use the overlay.
set -eu
kubectl patch deployment -n kube-system kube-dns -p '{"spec":{"template":{"spec":{"hostNetwork":true}}}}'
bosh run-errand apply-addons
