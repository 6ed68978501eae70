version: "2"

run:
  build-tags: [kind, browser, soak]

linters:
  default: standard
  enable: [depguard, errorlint, nolintlint, unconvert]
  settings:
    staticcheck:
      dot-import-whitelist: [github.com/onsi/ginkgo/v2, github.com/onsi/gomega]
    errorlint:
      errorf: false
    depguard:
      rules:
        pipeline-is-blind:
          files: ["${base-path}/pipeline/**"]
          deny:
            - {pkg: github.com/relapse-harness/relapse/harness, desc: the pipeline must work on a real platform}
            - {pkg: github.com/relapse-harness/relapse/scenarios, desc: the pipeline never learns the scenario}
            - {pkg: github.com/relapse-harness/relapse/sim, desc: the pipeline imports no simulator}
            - {pkg: github.com/relapse-harness/relapse/internal/client/kube, desc: it knows the simulators' types}
            - {pkg: github.com/relapse-harness/relapse/internal/protocol, desc: that is between the judge and the platform}
            - {pkg: github.com/relapse-harness/relapse/internal/judge, desc: the pipeline gets no more than a user's script}
        judge-sees-only-formats:
          files: ["${base-path}/harness/**", "${base-path}/scenarios/**", "${base-path}/internal/**", "${base-path}/cli/**", "${base-path}/batch/**"]
          deny:
            - {pkg: github.com/relapse-harness/relapse/pipeline$, desc: only pipeline/format is shared}
            - {pkg: github.com/relapse-harness/relapse/sim, desc: the platform is another process}
        commands-are-on-top:
          files: ["!$test", "${base-path}/batch/**", "${base-path}/scenarios/**", "${base-path}/harness/**", "${base-path}/internal/**", "${base-path}/sim/**", "${base-path}/pipeline/**"]
          deny:
            - {pkg: github.com/relapse-harness/relapse/cli, desc: only cmd imports the commands}
        batch-is-above-the-harness:
          files: ["${base-path}/scenarios/**", "${base-path}/harness/**", "${base-path}/internal/**", "${base-path}/sim/**", "${base-path}/pipeline/**"]
          deny:
            - {pkg: github.com/relapse-harness/relapse/batch, desc: imports run from the batch to the harness}
        internal-is-below-the-harness:
          files: ["${base-path}/internal/**"]
          deny:
            - {pkg: github.com/relapse-harness/relapse/harness, desc: imports run from the harness to internal}
        harness-knows-no-scenario:
          files: ["${base-path}/batch/**", "${base-path}/harness/**", "${base-path}/internal/**"]
          deny:
            - {pkg: github.com/relapse-harness/relapse/scenarios, desc: imports run from scenarios to the harness}
        simulators-know-no-scenario:
          files: ["${base-path}/sim/**"]
          deny:
            - {pkg: github.com/relapse-harness/relapse/scenarios, desc: a simulator knows only internal/protocol}
            - {pkg: github.com/relapse-harness/relapse/harness, desc: a simulator knows only internal/protocol}
        control-plane-is-linked-once:
          files: ["$all", "!${base-path}/sim/*.go", "!${base-path}/sim/internal/backend/controlplane/**"]
          deny:
            - {pkg: k8s.io/kubernetes/cmd, desc: it would make every test binary slow to link}
            - {pkg: github.com/relapse-harness/relapse/sim/internal/backend/controlplane, desc: only package sim links it}
  exclusions:
    presets: [std-error-handling]
    rules:
      # The incident's Supervisor serves Cluster API v1beta1.
      - {linters: [staticcheck], text: "SA1019: .*(cluster-api/api/core/v1beta1|clusterv1\\.)"}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
