# A template to include from .gitlab-ci.yml. Set RELAPSE_IMAGE to where you pushed the result of make image.
variables:
  RELAPSE_BASELINE: baseline.json

.relapse:
  image: {name: $RELAPSE_IMAGE, entrypoint: [""]}
  # GitLab starts no pipeline for jobs in .post alone. So these jobs join the pipelines that run your own tests, and never
  # make a second one that could pass without them. In a project with no other job, add this to .gitlab-ci.yml:
  #
  #   .relapse: {stage: test, rules: null}
  stage: .post
  rules:
  - if: $CI_COMMIT_BRANCH || $CI_MERGE_REQUEST_IID

relapse-shard:
  extends: .relapse
  needs: []
  parallel: 3
  script:
  - relapse gate --baseline "$RELAPSE_BASELINE" --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --out "shards/$CI_NODE_INDEX"
  artifacts: {when: always, paths: [shards]}

relapse-gate:
  extends: .relapse
  needs: [relapse-shard]
  when: always
  script:
  - relapse merge shards/*
  - relapse compare "$RELAPSE_BASELINE" relapse-out
  artifacts:
    when: always
    paths: [relapse-out]
    reports: {junit: relapse-out/junit.xml}
