apiVersion: v2
name: gate
version: 1.0.0
description: An add-on with the needs that public charts have, and with images that cannot run.
