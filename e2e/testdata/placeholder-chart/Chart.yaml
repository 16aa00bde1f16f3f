apiVersion: v2
name: placeholders
version: 0.1.0
