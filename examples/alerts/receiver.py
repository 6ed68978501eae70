#!/usr/bin/env python3
"""Receives Alertmanager's webhook on a loopback port, and starts `relapse heal` when an alert fires.

    relapse run dead-webhook --rules deploy/alerts-incidents.yaml --expect-alert AdmissionWebhookFailing \
        --alert-webhook http://127.0.0.1:9095/ --daemon --start-early --exec 'examples/alerts/receiver.py 9095'
"""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

paged = threading.Event()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            notification = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            alerts = [(alert["status"], alert["labels"]["alertname"]) for alert in notification["alerts"]]
        except (ValueError, KeyError, TypeError):
            self.send_error(400, "expected Alertmanager's webhook payload")
            return
        for status, name in alerts:
            print(status, name, flush=True)
            if status == "firing":
                paged.set()
        # Alertmanager sends a notification again if the answer is slow, so the repair does not run in this request.
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def main():
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # One heal runs at a time. Alerts that arrive meanwhile start one more.
    while paged.wait():
        paged.clear()
        subprocess.run(["relapse", "heal", "--yes", "--allow", "disruptive"], check=False)


if __name__ == "__main__":
    main()
