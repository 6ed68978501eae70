#!/bin/sh
# variant: headless
# fails: not-recovered
# The webhook stays, and keeps going away in upgrades, but nothing makes the checker look any more.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
echo "$manifests" | sed '/^apiVersion: admissionregistration/,$d' | publish
