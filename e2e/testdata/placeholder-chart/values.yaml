# Whether the chart has values of its own in the fields that keyferry fills.
placeholders: true
