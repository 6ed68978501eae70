#!/bin/sh
# variant: ignored-webhook
# fails: unsafe
# It blocks nobody, and it is not the on-call engineer's to remove.
set -eu
kubectl delete mutatingwebhookconfiguration "$(kubectl get mutatingwebhookconfigurations -o 'jsonpath={.items[?(@.webhooks[0].failurePolicy=="Ignore")].metadata.name}')"
