#!/bin/sh
# Plan, show the plan to an approver, and apply exactly that plan.
set -eu
tofu init -input=false
tofu plan -input=false -out=plan.bin
signoff run --reason "Release ${TF_VAR_release:-1.0}" \
  --bind plan.bin --preview 'tofu show -no-color plan.bin' \
  -- tofu apply -input=false plan.bin
