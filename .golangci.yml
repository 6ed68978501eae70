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
            - {pkg: github.com/relapse-harness/relapse/internal/sim, desc: the pipeline imports no simulator}
            - {pkg: github.com/relapse-harness/relapse/internal/platform, desc: the pipeline imports no simulator}
            - {pkg: github.com/relapse-harness/relapse/internal/kube, desc: it knows the simulators' types}
            - {pkg: github.com/relapse-harness/relapse/internal/wire, desc: that is the judge's door}
            - {pkg: github.com/relapse-harness/relapse/internal/kit, desc: the pipeline never learns the scenario}
            - {pkg: github.com/relapse-harness/relapse/internal/scenariofile, desc: the pipeline never learns the scenario}
            - {pkg: github.com/relapse-harness/relapse/internal/catalogue, desc: the pipeline never learns the scenario}
            - {pkg: github.com/relapse-harness/relapse/internal/tools, desc: they know the simulated hosts}
        judge-sees-only-formats:
          files: ["${base-path}/harness/**", "${base-path}/scenarios/**", "${base-path}/internal/**"]
          deny:
            - {pkg: github.com/relapse-harness/relapse/pipeline$, desc: only pipeline/format is shared}
        harness-knows-no-scenario:
          files: ["${base-path}/harness/**"]
          deny:
            - {pkg: github.com/relapse-harness/relapse/scenarios, desc: imports run from scenarios to harness to simulators}
        simulators-know-no-scenario:
          files: ["${base-path}/internal/sim/**", "${base-path}/internal/platform/**"]
          deny:
            - {pkg: github.com/relapse-harness/relapse/scenarios, desc: imports run from scenarios to harness to simulators}
            - {pkg: github.com/relapse-harness/relapse/harness, desc: imports run from scenarios to harness to simulators}
        scenarios-know-no-backend:
          files: ["${base-path}/scenarios/**", "${base-path}/harness/**", "${base-path}/internal/kit/**", "${base-path}/internal/scenariofile/**"]
          deny:
            - {pkg: github.com/relapse-harness/relapse/internal/platform, desc: the platform is another process}
        control-plane-is-linked-once:
          files: ["$all", "!${base-path}/cmd/**", "!${base-path}/internal/platform/controlplane/**"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: it would make every test binary slow to link}
            - {pkg: github.com/relapse-harness/relapse/internal/platform/controlplane, desc: only cmd/relapse links it}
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
