# Add this to .gitlab-ci.yml with: include: [{local: relapse.gitlab-ci.yml}]
relapse:
  stage: test
  image: golang
  rules:
  - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    CGO_ENABLED: "0"
    GOBIN: $CI_PROJECT_DIR/.relapse
    RUNBOOKS: [[quote .Directory]]
  cache:
    key: relapse-[[.Version]]
    paths: [.relapse]
  script:
  - test -x "$GOBIN/relapse" || go install github.com/relapse-harness/relapse/cmd/relapse@[[.Version]]
  - cd "$RUNBOOKS"
  - PATH="$GOBIN:$PATH" relapse gate --out "$CI_PROJECT_DIR/relapse-out"
  artifacts:
    when: always
    paths: [relapse-out]
    reports: {junit: relapse-out/junit.xml}
