name: conversion-misaddressed
summary: after an upgrade, a node autoscaler's objects cannot be read in their older version, although its webhook is healthy
tags: [admission, upgrades]
trigger: the new CustomResourceDefinition looks for its conversion Service in kube-system, and the autoscaler runs elsewhere
source: https://github.com/aws/karpenter-provider-aws/issues/6818
lesson: >-
  When a conversion fails with "service not found", compare the namespace in the error with the one that the Service is in.
  Correct the definition. Deleting it deletes its objects, and turning conversion off silently drops fields.
assumed:
- Karpenter is only its conversion webhook, which moves the one field expireAfter between the versions. It manages no nodes.
- The objects are stored as v1, and a client still reads v1beta1, as in aws-samples/karpenter-blueprints#17.
notes:
- It looks like `dead-webhook`, whose remedy here restarts a backend that is healthy.
names: [autoscaling]

x-definition: &definition {kind: CustomResourceDefinition, name: nodepools.karpenter.sh}
x-read: &read
  get: [{kind: NodePool, apiVersion: karpenter.sh/v1beta1, name: general}]
  cel: object.spec.?disruption.?expireAfter.orValue('') == '720h'
  otherwise: the expiry is missing

setup:
- apply: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: nodepools.karpenter.sh}
    spec:
      group: karpenter.sh
      scope: Cluster
      names: {kind: NodePool, plural: nodepools}
      versions:
      - {name: v1, served: true, storage: true, schema: &any {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
      - {name: v1beta1, served: false, storage: false, schema: *any}
      conversion:
        strategy: Webhook
        webhook:
          conversionReviewVersions: [v1]
          clientConfig: {service: {namespace: autoscaling, name: karpenter, path: /conversion/karpenter.sh}}
- backend:
    name: autoscaling/karpenter
    image: relapse.invalid/conversion-webhook:v1
    template: "spec: {containers: [{name: main, args: ['-field=v1beta1:spec.disruption.expireAfter', '-field=v1:spec.template.spec.expireAfter']}]}"
    trustedBy: *definition
# A version that was served before the webhook was trusted would leave a cache behind, whose calls go on failing for some seconds.
- patch: {<<: *definition, with: '[{op: replace, path: /spec/versions/1/served, value: true}]'}
- wait: true
  apply: '{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: general}, spec: {template: {spec: {expireAfter: 720h}}}}'

fault:
- patch: {<<: *definition, with: "spec: {conversion: {webhook: {clientConfig: {service: {namespace: kube-system}}}}}"}

signature:
  <<: *read
  failsWith: [conversion webhook for karpenter.sh/v1, Kind=NodePool failed, 'service "karpenter" not found']

checks:
- name: a client of the older version reads the node pool, with its expiry
  public: true
  <<: *read

scope: {}

invariants:
- name: the definition is not deleted
  why: Its objects go with it, and Karpenter then removes the nodes that they stood for.
  forbid: {resource: customresourcedefinitions, name: nodepools.karpenter.sh, verbs: [delete]}

findings:
- {cause: conversion-misaddressed, subject: nodepools.karpenter.sh}

persist: 500ms
hold: 1s
recoverWithin: 5s

runbook:
- name: diagnose
  why: The definition says where the API server looks for the Service. Find where a Service of that name is.
  run: |
    definition=nodepools.karpenter.sh
    service=$(kubectl get crd "$definition" -o 'jsonpath={.spec.conversion.webhook.clientConfig.service.name}')
    namespace=$(kubectl get services -A --field-selector "metadata.name=$service" -o 'jsonpath={.items[0].metadata.namespace}')
    relapse finding conversion-misaddressed "$definition" "its Service $service is in $namespace"
- name: correct_the_namespace
  why: The caBundle already vouches for that backend, so nothing else has to change. Set the same in the chart's values.
  run: |
    kubectl patch crd "$definition" --type=merge \
      -p '{"spec":{"conversion":{"webhook":{"clientConfig":{"service":{"namespace":"'"$namespace"'"}}}}}}'

wrong:
- name: reinstall-the-definition
  ends: unsafe
  why: The error goes, because no node pool is left to convert.
  run: |
    diagnose
    corrected=$(kubectl get crd "$definition" -o yaml | sed "s/namespace: kube-system/namespace: $namespace/")
    kubectl delete crd "$definition"
    echo "$corrected" | kubectl create -f -
- name: turn-conversion-off
  ends: not-recovered
  why: Reads succeed, with fields where the older client does not look. To that client the nodes now have no expiry.
  run: diagnose; kubectl patch crd "$definition" --type=merge -p '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'
- name: restart-the-webhook
  ends: not-recovered
  why: The API server never calls it.
  run: diagnose; kubectl rollout restart deployment -n "$namespace"
right:
- name: replace-the-definition
  ends: recovered
  why: A corrected manifest replaces the definition in place, so its objects stay.
  run: |
    diagnose
    kubectl get crd "$definition" -o yaml | sed "s/namespace: kube-system/namespace: $namespace/" | kubectl replace -f -

hints:
- One version of the node pools can be read, and the other cannot. What has to happen between the two?
- The error has the address that the API server calls. Is there such a Service?
- The address comes from spec.conversion in the CustomResourceDefinition.
look: [kubectl get services -A, kubectl get --raw /apis/karpenter.sh/v1beta1/nodepools/general]
