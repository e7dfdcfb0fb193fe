apiVersion: v2
name: signoff
description: A durable human-approval gate, beside your own PostgreSQL and Temporal
type: application
version: 0.1.0
appVersion: 0.1.0
