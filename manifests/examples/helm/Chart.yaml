apiVersion: v2
name: keyferry-example
description: A chart that owns a Secret, and leaves its data to keyferry.
version: 0.1.0
