# A template to include from .gitlab-ci.yml. Set RELAPSE_IMAGE to where you pushed the result of make image.
variables:
  RELAPSE_BASELINE: baseline.json

.relapse:
  image: {name: $RELAPSE_IMAGE, entrypoint: [""]}
  stage: test
  # A job with no rules is left out of merge request pipelines.
  rules:
  - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

relapse-shard:
  extends: .relapse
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
