#!/usr/bin/env python3
"""Scales up the backend of the webhook that the page names. It needs only Python and kubectl.

    relapse run dead-webhook --exec ./fix.py
"""

import json
import os
import re
import subprocess
import sys


def kubectl(*args):
    return subprocess.run(["kubectl", *args], check=True, stdout=subprocess.PIPE, text=True).stdout


def items(*args):
    return json.loads(kubectl("get", *args, "-o", "json"))["items"]


def report(cause, subject, evidence):
    """Tells relapse what was found. In production the variable is not set, and the finding goes to the log."""
    with open(os.environ.get("RELAPSE_FINDINGS", "/dev/stdout"), "a", encoding="utf-8") as findings:
        print(json.dumps({"cause": cause, "subject": subject, "evidence": evidence}), file=findings)


def revive(configuration, service):
    namespace = service["namespace"]
    for deployment in items("deployments", "-n", namespace):
        name = deployment["metadata"]["name"]
        if deployment["spec"]["replicas"] == 0:
            report("webhook-backend-down", configuration, f"{name} has no replicas")
            kubectl("scale", "deployment", name, "-n", namespace, "--replicas=2")
            kubectl("rollout", "status", "deployment", name, "-n", namespace, "--timeout=60s")


def main():
    with open(sys.argv[1] if len(sys.argv) > 1 else os.environ["RELAPSE_PAGE"], encoding="utf-8") as page:
        failing = re.search(r'failed calling webhook "([^"]+)"', page.read())
    if not failing:
        print("The page is not about a webhook, so nothing is changed.")
        return
    for configuration in items("mutatingwebhookconfigurations"):
        for webhook in configuration.get("webhooks", []):
            if webhook["name"] == failing[1] and "service" in webhook["clientConfig"]:
                revive(configuration["metadata"]["name"], webhook["clientConfig"]["service"])


if __name__ == "__main__":
    main()
