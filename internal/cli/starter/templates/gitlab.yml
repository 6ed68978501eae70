# Add this to .gitlab-ci.yml with: include: [{local: relapse.gitlab-ci.yml}]
# Set two CI/CD variables: RELAPSE_SOURCE, the Git URL of relapse, and RELAPSE_COMMIT, the commit to build.
relapse:
  stage: test
  image: golang
  rules:
  - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GOBIN: $CI_PROJECT_DIR/.relapse
    RUNBOOKS: [[quote .Directory]]
  cache:
    key: relapse-$RELAPSE_COMMIT
    paths: [.relapse]
  script:
  - |
    if [ ! -x "$GOBIN/relapse" ]; then
      git clone "${RELAPSE_SOURCE:?}" /tmp/source
      git -C /tmp/source checkout "${RELAPSE_COMMIT:?}"
      make -C /tmp/source build
      install -D /tmp/source/bin/relapse "$GOBIN/relapse"
    fi
  - cd "$RUNBOOKS"
  - PATH="$GOBIN:$PATH" relapse gate --out "$CI_PROJECT_DIR/relapse-out"
  artifacts:
    when: always
    paths: [relapse-out]
    reports: {junit: relapse-out/junit.xml}
