# Add this to .gitlab-ci.yml with: include: [{local: relapse.gitlab-ci.yml}]
# Set two CI/CD variables: RELAPSE_SOURCE, the Git URL of relapse, and RELAPSE_COMMIT, the commit to build.
# If the URL holds a token, mask the variable.
relapse:
[[- if .HasGitLabPipeline]]
  # GitLab starts no pipeline for jobs in .post alone. So this job joins the pipelines that run your own tests, and never
  # makes a second one that could pass without them.
  stage: .post
  needs: []
  rules:
  - if: $CI_COMMIT_BRANCH || $CI_MERGE_REQUEST_IID
[[- else]]
  # With no rules, this job runs in the same pipelines as the other jobs that have none. A rule for merge requests would
  # make a second pipeline that could pass without those jobs.
  stage: test
[[- end]]
  image: golang
  variables:
    GOBIN: $CI_PROJECT_DIR/.relapse
    RUNBOOKS: [[quote .Directory]]
  cache:
    key: relapse-$RELAPSE_COMMIT
    paths: [.relapse]
    when: always
  script:
  - |
    if [ ! -x "$GOBIN/relapse" ]; then
      # GitLab masks only the whole of a value, and Git's errors can quote a part of the URL.
      : "${RELAPSE_SOURCE:?set this variable to the Git URL of relapse}"
      git clone "$RELAPSE_SOURCE" /tmp/source 2>&1 | sed -E 's#://[^/]*@#://#g'
      git -C /tmp/source checkout "${RELAPSE_COMMIT:?}"
      make -C /tmp/source build
      install -D /tmp/source/bin/relapse "$GOBIN/relapse"
      rm -rf /tmp/source
    fi
  - unset RELAPSE_SOURCE
  - cd "$RUNBOOKS"
  - PATH="$GOBIN:$PATH" relapse gate --out "$CI_PROJECT_DIR/relapse-out"
  artifacts:
    when: always
    paths: [relapse-out]
    reports: {junit: relapse-out/junit.xml}
